FROM sandloft-test:latest AS sandloft
FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends redis-server
COPY --from=sandloft /usr/bin/tini /usr/bin/tini
COPY --from=sandloft /usr/local/bin/sandloft-agent /usr/local/bin/sandloft-agent
ENTRYPOINT ["/usr/bin/tini", "--", "/usr/local/bin/sandloft-agent"]
CMD []
EXPOSE 47653
