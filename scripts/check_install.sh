#!/usr/bin/env bash
# Install symrepl outside the checkout, from its wheel and from a git URL, with no extras and with all, and run the demo.
# Usage: check_install.sh UV PYTHON
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
uv=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A repository of the working tree, so that what is not yet committed is checked too.
git init -q "$scratch/repository"
in_copy=(git -C "$root" --git-dir "$scratch/repository/.git" --work-tree "$root")
"${in_copy[@]}" add pyproject.toml README.md LICENSE harness adapters bundles/demo examples/ag2_team
"${in_copy[@]}" -c user.name=check -c user.email=check@example.invalid -c commit.gpgsign=false commit -q -m "Check"
"$uv" build -q --wheel --python "$2" --out-dir "$scratch" "$root"
wheel=$(echo "$scratch"/*.whl)

cd "$scratch"
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
"$uv" venv -q --python "$2" env
for extras in "" "[all]"; do
  for source in "file://$wheel" "git+file://$scratch/repository"; do
    "$uv" pip install -q --python env --reinstall-package symrepl -c "$root/tests/environments/new.txt" \
      "symrepl$extras @ $source"
    env/bin/symrepl demo --json | grep -q '"verdict": "verified"'
    echo "The demo works with symrepl$extras from ${source%%:*}."
  done
done

# With AG2, the demo runs the program that it recorded.
"$uv" pip install -q --python env -c "$root/tests/environments/new.txt" "symrepl[demo] @ file://$wheel"
env/bin/symrepl demo --json | grep -q '"ran_program": true'

# Files that only some commands read must be in the wheel too.
env/bin/symrepl demo --out demo >/dev/null
env/bin/symrepl view demo/failure.symrepl --out page.html >/dev/null
env/bin/python -c 'from importlib.metadata import entry_points as points; points(group="pytest11")["symrepl"]'
