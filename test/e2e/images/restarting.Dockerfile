# Deployed, a container can restart with its disk gone while the platform still calls it running.
FROM sandloft-test:latest
ENTRYPOINT ["bash", "-c", "cd /; while :; do sandloft-agent; rm -rf /workspace; done"]
