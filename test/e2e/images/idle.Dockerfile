FROM debian:bookworm-slim
CMD ["sleep", "infinity"]
EXPOSE 47653
