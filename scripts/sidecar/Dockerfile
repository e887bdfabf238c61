# A stand-in for the sidecar that wrangler would pull. Only the private engine builds it.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends iptables iproute2 \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN micromamba create --yes --quiet --root-prefix /tmp/mamba --prefix /opt/node \
      --override-channels -c conda-forge nodejs=24 \
 && rm -rf /tmp/mamba /opt/node/include /opt/node/lib/node_modules

# Every sandbox waits for this program to start: it reads no CA bundle, and finds its types already stripped.
ENV NODE_EXTRA_CA_CERTS= NODE_COMPILE_CACHE=/var/cache/sidecar
WORKDIR /sidecar
COPY . .
RUN echo '{"type":"module"}' >package.json && /opt/node/bin/node --eval 'import("./sidecar.ts")'
ENTRYPOINT ["perl", "listen.pl", "/opt/node/bin/node", "main.ts"]
