FROM debian:bookworm-slim
CMD ["true"]
EXPOSE 47653
