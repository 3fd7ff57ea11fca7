// The formats that a result can be printed in, as -o names them.
#pragma once

enum form { FORM_TABLE, FORM_JSON, FORM_CSV, FORM_HTML };
