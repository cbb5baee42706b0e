FROM python:3.13-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY core /source/core
COPY services /source/services
RUN python -m venv /opt/hedgerow && /opt/hedgerow/bin/pip install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/hedgerow /opt/hedgerow
# 999 is also the user of the Redis image, so that both can read secrets which nobody else can.
RUN groupadd --system --gid 999 hedgerow \
    && useradd --system --uid 999 --gid 999 --create-home hedgerow \
    && install -d -o 999 -g 999 -m 700 /secrets /compiled
# Machine code depends on the processor, so it is compiled at first start into a volume, not into the image.
ENV PATH=/opt/hedgerow/bin:$PATH NUMBA_CACHE_DIR=/compiled PYTHONUNBUFFERED=1
USER 999:999
EXPOSE 50051
CMD ["python", "-m", "hedgerow_services", "serve"]
