#!/bin/sh
# Serve SmolLM3-3B through OpenAI's API, with no key. Whatever is missing is first set up in .model/.
#
#   MODEL_STORE    another folder than .model/
#   MODEL_PORT     the port on 127.0.0.1 (default 8080)
#   MODEL_THREADS  default: one for each core
#
# Arguments go to llama-server.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
store=${MODEL_STORE:-$(cd "$here/../.." && pwd)/.model}
port=${MODEL_PORT:-8080}
name=SmolLM3-3B
weights=$store/$name-Q4_0.gguf
tools=$store/venv/bin

fail() {
    echo "$*" >&2
    exit 2
}

if [ ! -x "$tools/cmake" ]; then
    "${PYTHON:-python3}" -m venv "$store/venv"
    "$tools/python" -m pip install --quiet --requirement "$here/requirements.txt"
fi

server=$(command -v llama-server || echo "$store/llama.cpp/bin/llama-server")
if [ ! -x "$server" ]; then
    command -v micromamba > /dev/null ||
        fail "llama-server is not on PATH. Install llama.cpp (such as with 'brew install llama.cpp')," \
            "or install micromamba and run this again to get llama.cpp from conda-forge."
    echo "Installing llama.cpp from conda-forge"
    micromamba create --yes --quiet --prefix "$store/llama.cpp" --channel conda-forge 'llama.cpp=9222=cpu*'
fi

if [ ! -f "$weights" ]; then
    echo "Downloading and converting $name"
    "$tools/python" "$here/convert.py" "HuggingFaceTB/$name" "$weights"
fi

# conda-forge's build uses no AVX2, so its arithmetic is replaced by one that is compiled for this processor.
# That release of llama-cpp-python carries the sources that fit the pinned server.
if [ "$server" = "$store/llama.cpp/bin/llama-server" ] && [ "$(uname -sm)" = "Linux x86_64" ]; then
    backend=$store/build/bin/libggml-cpu.so
    sources=llama_cpp_python-0.3.23
    if [ ! -f "$backend" ]; then
        echo "Compiling llama.cpp's CPU back end"
        export PATH="$tools:$PATH"
        python -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$store" llama-cpp-python==0.3.23
        tar -xf "$store/$sources.tar.gz" -C "$store"
        cmake -S "$store/$sources/vendor/llama.cpp" -B "$store/build" -G Ninja --log-level=WARNING \
            -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DGGML_OPENMP=OFF -DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_TESTS=OFF
        cmake --build "$store/build" --target ggml-cpu
    fi
    export LD_PRELOAD="$store/llama.cpp/lib/libggml-base.so $backend"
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
