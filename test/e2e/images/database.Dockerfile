FROM sandloft-test:latest AS sandloft
FROM debian:bookworm-slim
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    git postgresql procps redis-server sqlite3 && ln -sf /usr/lib/postgresql/*/bin/* /usr/local/bin/
COPY --from=sandloft /usr/bin/tini /usr/bin/tini
COPY --from=sandloft /usr/local/bin/sandloft-agent /usr/local/bin/sandloft-agent
ENTRYPOINT ["/usr/bin/tini", "--", "/usr/local/bin/sandloft-agent"]
CMD []
EXPOSE 47653
