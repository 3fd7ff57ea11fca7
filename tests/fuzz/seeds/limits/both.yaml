# Defaults for this lab.
time: 1d12h
hold: none
