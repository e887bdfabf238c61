# The lines that the AGENT_MISSING error gives, on an image that has only glibc and bash.
FROM sandloft-test:latest AS sandloft
FROM debian:bookworm-slim
COPY --from=sandloft /usr/bin/tini /usr/bin/tini
COPY --from=sandloft /usr/local/bin/sandloft-agent /usr/local/bin/sandloft-agent
ENTRYPOINT ["/usr/bin/tini", "--", "/usr/local/bin/sandloft-agent"]
CMD ["bash", "-c", "echo started >>/workspace/cmd.log"]
EXPOSE 47653
