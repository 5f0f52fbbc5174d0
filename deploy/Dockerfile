# The speech server, for the CPU. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t lt-tts .
FROM python:3.11-slim-bookworm AS build

ENV PIP_NO_CACHE_DIR=1 PATH=/opt/lt-tts/bin:$PATH
RUN python -m venv /opt/lt-tts
# torch comes first, because the default build for Linux brings several gigabytes of CUDA.
ARG TORCH=torch==2.13.0
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install "$TORCH" --index-url "$TORCH_INDEX"
WORKDIR /src
COPY . .
RUN pip install --constraint constraints.txt ".[serve,phonemes,onnx]"

FROM python:3.11-slim-bookworm

COPY --from=build /opt/lt-tts /opt/lt-tts
RUN useradd --uid 1000 --create-home speech && install -d -o speech /cache
USER 1000
WORKDIR /home/speech
# Published voices are downloaded into /cache on their first use.
ENV PATH=/opt/lt-tts/bin:$PATH XDG_CACHE_HOME=/cache
VOLUME /cache

HEALTHCHECK --start-period=5m --interval=30s --timeout=10s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health')"]

# This address is the container's own. Other machines reach only the ports that you publish.
ENTRYPOINT ["lt-tts", "serve", "--host", "0.0.0.0"]
CMD ["piper:en_US-ljspeech-medium"]
