#!/bin/sh
# Makes DIR/venv. REQUIREMENT is a file in DIR: on an index, the name petcd is not ours.
set -eu
cd "${1:?usage: install.sh DIR PYTHON REQUIREMENT}"
umask 022
# Members on one machine may share the directory.
exec 9<.
flock 9
[ -e installed ] && exit 0
"$2" -m venv --clear venv
venv/bin/python -m pip install --quiet --no-input --disable-pip-version-check \
  --constraint constraints.txt "./$3"
venv/bin/python -c 'import petcd.cli.serve'
sync -f .
touch installed
