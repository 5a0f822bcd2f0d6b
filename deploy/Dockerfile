# From the checkout's root: docker build -f deploy/Dockerfile -t nctr .
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/nctr && /opt/nctr/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
COPY --from=build /opt/nctr /opt/nctr
RUN useradd --system --uid 7550 nctr && install -d -o nctr -m 700 /var/lib/nctr /var/cache/nctr
ENV PATH=/opt/nctr/bin:$PATH NUMBA_CACHE_DIR=/var/cache/nctr ORT_DISABLE_TELEMETRY=1 OMP_NUM_THREADS=1
USER nctr
VOLUME /var/lib/nctr /var/cache/nctr
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:7552/healthz')"]
ENTRYPOINT ["nctr"]
CMD ["run", "--state", "/var/lib/nctr/state"]
