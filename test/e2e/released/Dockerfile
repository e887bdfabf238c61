# The image with the agent of release 0.1.0, and a CMD that is also one of Bun's own commands.
FROM sandloft-test:latest
COPY agent.js /tmp/
RUN cd /tmp && bun build agent.js --outfile /usr/local/bin/sandloft-agent --compile --format=esm \
      --no-compile-autoload-dotenv --no-compile-autoload-bunfig \
 && rm agent.js && touch /old-image
CMD ["install", "/dev/null", "/dev/cmd-ran"]
