# A CPU image of the dependencies. The repository, with its data, is mounted at /work:
#   docker build -t whosthat .
#   docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/work" whosthat
# docs/install.md has the command for the UI.

FROM python:3.11-slim-bookworm AS build
WORKDIR /opt/whosthat
COPY pyproject.toml constraints.txt README.md ./
COPY src src
RUN PIP_NO_CACHE_DIR=1 PYTHONPATH=src python -m whosthat.bootstrap pipeline web node

FROM python:3.11-slim-bookworm
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home trainer
COPY --from=build /opt/whosthat /opt/whosthat
# With --user there is no home folder or account name. The mounted code wins over the copy.
# Downloads go to the mounted folder, so that they outlive the container.
ENV PATH=/opt/whosthat/.venv/bin:$PATH \
    PYTHONPATH=/work/src \
    HOME=/tmp \
    HF_HOME=/work/.whosthat/huggingface \
    KAGGLEHUB_CACHE=/work/.whosthat/kaggle \
    USER=trainer
USER 1000
WORKDIR /work
EXPOSE 5000
CMD ["whosthat", "run"]
