#!/bin/sh
# Runs a program on the simulator, with its PTX as it is. CUVISE_SIM says which machine.
exec "$(dirname "$0")/cuvise" exec --sim --no-fit -- "$@"
