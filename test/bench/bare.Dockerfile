# The sandbox image, without the agent as its entrypoint.
FROM sandloft-test:latest
ENTRYPOINT []
