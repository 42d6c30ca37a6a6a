# Sourced by the other scripts, from the project's root.

# Makes .venv if need be, and installs the project there, with the extras named in $1.
prepare_venv() {
  [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
  stamp=".venv/.installed${1:+-$1}"
  wanted=$(cat pyproject.toml constraints.txt | cksum)
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing into .venv ..." >&2
    .venv/bin/python -m pip install -q --disable-pip-version-check -c constraints.txt -e ".${1:+[$1]}"
    echo "$wanted" >"$stamp"
  fi
  # An editable install has no bytecode, and with PYTHONDONTWRITEBYTECODE it would never get any.
  .venv/bin/python -m compileall -q src
  PATH="$PWD/.venv/bin:$PATH"
}
