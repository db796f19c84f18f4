import httpx

import symrepl


@symrepl.record
def main(url):
    asked = {"model": "qwen3", "messages": [{"role": "user", "content": "Oslo?"}], "stream": False}
    return httpx.post(f"{url}/api/chat", json=asked).json()["message"]


if __name__ == "__main__":
    import sys

    main(sys.argv[1])
