FROM sandloft-test:latest
EXPOSE 47653
