# The sandbox image, for local runs, tests and deployment alike.

FROM debian:bookworm-slim AS tools

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      tini ca-certificates netbase \
      git gcc g++ make pkg-config libc6-dev \
      vim nano less htop procps \
      curl wget jq iputils-ping dnsutils net-tools \
      zip unzip xz-utils zstd lz4 sqlite3 \
      openssh-client openssh-server ripgrep rsync patch file iproute2 s3fs fonts-wqy-microhei \
 && rm /etc/ssh/ssh_host_* \
 && apt-get clean && rm -rf /var/lib/apt/lists/*

# Python and Node come from conda-forge, whose builds are newer than Debian's and take 700 MB less.
# The prefix also has its own openssl, tput, xz and more, so it goes last on PATH, where it adds
# what `pip install` and `npm install -g` put there and shadows nothing.
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN micromamba create --yes --quiet --root-prefix /tmp/mamba --prefix /opt/conda \
      --override-channels -c conda-forge \
      python=3.11 pip numpy pandas matplotlib-base ipython dill requests openpyxl nodejs=24 \
 && rm -rf /tmp/mamba /root/.cache /root/.conda \
 && sed -i 's/^#font.family:.*/font.family: sans-serif, WenQuanYi Micro Hei/' /opt/conda/lib/python3.11/site-packages/matplotlib/mpl-data/matplotlibrc \
 && mkdir /etc/conda && printf 'channels: [conda-forge]\nalways_yes: true\n' >/etc/conda/.condarc \
 && ln -s micromamba /usr/local/bin/conda && ln -s micromamba /usr/local/bin/mamba \
 && for name in python python3 pip pip3 ipython node npm npx; do ln -s /opt/conda/bin/$name /usr/local/bin/; done \
 && echo 'case ":$PATH:" in *:/opt/conda/bin:*) ;; *) PATH="$PATH:/opt/conda/bin" ;; esac' >/etc/profile.d/conda.sh

# Commands run as root unless they ask for this user, as E2B's SDKs do. It can install packages too.
RUN apt-get update && apt-get install -y --no-install-recommends sudo && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --shell /bin/bash user \
 && printf 'Defaults !fqdn\nuser ALL=(ALL) NOPASSWD: ALL\n' >/etc/sudoers.d/user \
 && chown user /opt/conda/bin /opt/conda/lib/node_modules /opt/conda/lib/python3.11/site-packages

ENV PATH=$PATH:/opt/conda/bin \
    LANG=C.UTF-8 \
    PIP_ROOT_USER_ACTION=ignore


FROM tools AS agent-source
# Where the sandloft package is, within the build context.
ARG SANDLOFT_DIR=.
# The packages sit above both source folders, so that both resolve them.
WORKDIR /build
COPY ${SANDLOFT_DIR}/container/package*.json ./
RUN npm install --ignore-scripts --no-audit --no-fund --cache /tmp/npm && rm -rf /tmp/npm
COPY ${SANDLOFT_DIR}/src/protocol src/protocol
COPY ${SANDLOFT_DIR}/container/agent container/agent


FROM tools
COPY --from=agent-source /build/node_modules/@oven/bun-linux-x64/bin/bun /usr/local/bin/bun
RUN ln -s bun /usr/local/bin/bunx

# wrangler.toml makes a second image, `data`, by setting this to 1.
ARG DATA=
RUN if [ -n "$DATA" ]; then \
      micromamba install --quiet --root-prefix /tmp/mamba --prefix /opt/conda \
        scipy scikit-learn seaborn-base plotly nbformat pyarrow sympy beautifulsoup4 \
      && rm -rf /tmp/mamba /root/.cache /root/.conda; \
    fi

# ---- Your own lines go here, for example: RUN pip install scikit-learn ----

# ---- End of your own lines ----

WORKDIR /workspace
ENV SANDBOX_VERSION=0.1.0
EXPOSE 47653
ENTRYPOINT ["/usr/bin/tini", "--", "/usr/local/bin/sandloft-agent"]
CMD []

# The agent is the last layer, so that changing it rebuilds nothing else. It runs in /workspace,
# where a user's .env or bunfig.toml must not configure it.
RUN --mount=from=agent-source,source=/build,target=/build \
    cd /tmp && bun build /build/container/agent/main.ts --outfile /usr/local/bin/sandloft-agent \
      --compile --minify --keep-names --bytecode --format=esm \
      --no-compile-autoload-dotenv --no-compile-autoload-bunfig
