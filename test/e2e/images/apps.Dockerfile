# Programs that are particular about their machine, their host name or whom they trust, each as its makers ship it.
FROM sandloft-test:latest AS sandloft
FROM debian:bookworm-slim
RUN mkdir -p /usr/share/man/man1 && apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      chromium curl default-jdk-headless jupyter-notebook nginx python3-django r-cran-irkernel \
 && ln -sf /dev/stdout /var/log/nginx/access.log && ln -sf /dev/stderr /var/log/nginx/error.log
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN micromamba create --yes --quiet --root-prefix /tmp/mamba --prefix /opt/node --override-channels -c conda-forge nodejs=24 \
 && rm -rf /tmp/mamba
ENV PATH=$PATH:/opt/node/bin NEXT_TELEMETRY_DISABLED=1
RUN mkdir /opt/next && cd /opt/next && npm install --no-audit --no-fund --cache /tmp/npm next@16.5.3 react@19 react-dom@19 \
 && rm -rf /tmp/npm
COPY --from=sandloft /usr/bin/tini /usr/bin/tini
COPY --from=sandloft /usr/local/bin/sandloft-agent /usr/local/bin/sandloft-agent
ENTRYPOINT ["/usr/bin/tini", "--", "/usr/local/bin/sandloft-agent"]
CMD ["nginx", "-g", "daemon off;"]
EXPOSE 47653
