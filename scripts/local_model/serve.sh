#!/bin/sh
# Serve SmolLM2 through OpenAI's API, with no key. Whatever is missing is first set up in .model/.
#
#   MODEL_SIZE     135M, 360M (the default) or 1.7B
#   MODEL_PORT     the port on 127.0.0.1 (default 8080)
#   MODEL_THREADS  default: one for each core
#
# Arguments go to llama-server.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
store=$(cd "$here/../.." && pwd)/.model
size=${MODEL_SIZE:-360M}
port=${MODEL_PORT:-8080}
name=SmolLM2-$size-Instruct
weights=$store/$name-Q8_0.gguf

fail() {
    echo "$*" >&2
    exit 2
}

case $size in
    135M | 360M | 1.7B) ;;
    *) fail "SmolLM2 has no size '$size'. Set MODEL_SIZE to 135M, 360M or 1.7B." ;;
esac

server=$(command -v llama-server || echo "$store/llama.cpp/bin/llama-server")
if [ ! -x "$server" ]; then
    command -v micromamba > /dev/null ||
        fail "llama-server is not on PATH. Install llama.cpp (such as with 'brew install llama.cpp')," \
            "or install micromamba and run this again to get llama.cpp from conda-forge."
    echo "Installing llama.cpp from conda-forge"
    micromamba create --yes --quiet --prefix "$store/llama.cpp" --channel conda-forge 'llama.cpp=*=cpu*'
fi

if [ ! -f "$weights" ]; then
    echo "Downloading and converting $name"
    "${PYTHON:-python3}" -m venv "$store/venv"
    "$store/venv/bin/python" -m pip install --quiet --requirement "$here/requirements.txt"
    "$store/venv/bin/python" "$here/convert.py" "HuggingFaceTB/$name" "$weights"
fi

echo "Serving $name. In another terminal:"
echo "  export OPENAI_BASE_URL=http://127.0.0.1:$port/v1 OPENAI_API_KEY=none"
# Seed -1 draws a new seed for each request: trials must be independent.
# Requests queue for one slot: on a few cores, serving them together is slower.
# Waiting threads sleep rather than spin, which collapses when the program under test shares the cores.
# OpenMP builds take that from the variable, the others from --poll.
export OMP_WAIT_POLICY="${OMP_WAIT_POLICY:-passive}"
exec "$server" --model "$weights" --alias "$name" --host 127.0.0.1 --port "$port" \
    --jinja --chat-template-file "$here/chat_template.jinja" \
    --ctx-size 8192 --cache-prompt --seed -1 \
    --parallel 1 --threads "${MODEL_THREADS:--1}" --poll 0 "$@"
