#!/usr/bin/env bash
# Install symrepl outside the checkout, from its wheel and from a git URL, with no extras and with all, and run the demo.
# Then run the demo, and the tests of the hooks that reach into the interpreter, on the newest Python to be had.
# Usage: check_install.sh UV PYTHON [NEWEST_PYTHON]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
uv=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A repository of the working tree, so that what is not yet committed is checked too.
git init -q "$scratch/repository"
in_copy=(git -C "$root" --git-dir "$scratch/repository/.git" --work-tree "$root")
"${in_copy[@]}" add pyproject.toml README.md LICENSE harness adapters bundles/demo examples/demo
"${in_copy[@]}" -c user.name=check -c user.email=check@example.invalid -c commit.gpgsign=false commit -q -m "Check"
"$uv" build -q --wheel --python "$2" --out-dir "$scratch" "$root"
wheel=$(echo "$scratch"/*.whl)

cd "$scratch"
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
pins=(-c "$root/tests/environments/new.txt")

# run_demo ENVIRONMENT EXTRAS [OPTIONS OF THE INSTALL]
run_demo() {
  for source in "file://$wheel" "git+file://$scratch/repository"; do
    "$uv" pip install -q --python "$1" --reinstall-package symrepl "${@:3}" "symrepl$2 @ $source"
    "$1/bin/symrepl" demo >demo.txt
    grep -q '^reproduced through team.py' demo.txt
    grep -q 'verified' demo.txt
    echo "The demo replays with symrepl$2 from ${source%%:*}, on $("$1/bin/python" --version)."
  done
}

"$uv" venv -q --python "$2" env
run_demo env "" "${pins[@]}"

# Files that only some commands read must be in the wheel too.
env/bin/symrepl demo --out demo --json | grep -q '"verdict": "verified"'
env/bin/symrepl view demo/failure.symrepl --out page.html >/dev/null
env/bin/python -c 'from importlib.metadata import entry_points as points; points(group="pytest11")["symrepl"]'

"$uv" pip install -q --python env "${pins[@]}" "symrepl[all] @ file://$wheel"
env/bin/symrepl demo --json | grep -q '"verdict": "verified"'
echo "The demo replays with symrepl[all]."

if [ -n "${3:-}" ]; then
  newest=$3
elif command -v micromamba >/dev/null; then
  micromamba create -q -y -p "$scratch/python" --override-channels -c conda-forge python
  newest=$scratch/python/bin/python
else
  "$uv" python install -q --no-bin --install-dir "$scratch/python"
  newest=$(ls "$scratch"/python/cpython-*/bin/python3 | tail -n 1)
fi
"$uv" venv -q --python "$newest" newest
run_demo newest ""
"$uv" pip install -q --python newest "${pins[@]}" anthropic openai pytest pytest-timeout
newest/bin/python -m compileall -qq newest/lib/*/site-packages/{anthropic,openai}  # Tests write no bytecode.
cd "$root"
"$scratch/newest/bin/pytest" -q -p no:cacheprovider tests/engine/test_{plain_tools,replay}.py
