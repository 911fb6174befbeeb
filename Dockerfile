# For one server on SQLite, without compose.yml:
#   docker build --tag nax-app .
#   docker run --detach --name nax-app --restart unless-stopped --publish 127.0.0.1:3000:3000 --volume nax-data:/data --env NAX_PUBLIC_URL=https://nax.example.com nax-app
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt app.yml README.md LICENSE ./
COPY nax_app nax_app
RUN python -m venv /opt/nax \
    && /opt/nax/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin nax \
    && install --directory --owner nax --group nax --mode 0700 /data
COPY --from=build /opt/nax /opt/nax
ENV PATH=/opt/nax/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NAX_HOST=0.0.0.0 \
    NAX_PORT=3000 \
    NAX_DATA_DIR=/data
USER 10001:10001
VOLUME /data
EXPOSE 3000
# Not /readyz: that is 503 until /setup is done, and a proxy may not route to an unhealthy container.
HEALTHCHECK --interval=30s --timeout=5s --start-period=15s \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['NAX_PORT']), timeout=4); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["nax-app"]
CMD ["serve"]
