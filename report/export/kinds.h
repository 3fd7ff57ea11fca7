// The writer of each kind of export.
#pragma once

#include "report/export/exporter.h"

bool export_env(struct exporter *exporter, struct error *error);
bool export_tf_config(struct exporter *exporter, struct error *error);
bool export_torchrun(struct exporter *exporter, struct error *error);
bool export_deepspeed(struct exporter *exporter, struct error *error);
bool export_slurm(struct exporter *exporter, struct error *error);
bool export_mpi(struct exporter *exporter, struct error *error);
bool export_kubernetes(struct exporter *exporter, struct error *error);
