# Any base will do whose python3 is 3.11 or later and can make a virtual environment.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/moorage \
 && /opt/moorage/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM ${BASE}
COPY --from=build /opt/moorage /opt/moorage
# USER lets Kopf name itself under a user ID that has no account.
ENV PATH=/opt/moorage/bin:$PATH USER=moorage
# The root is read-only at run time, so all bytecode must exist by then. pip has compiled the
# packages; this compiles the parts of the standard library that they use.
RUN python -c "import moorage.app, moorage.cli"
USER 65532:65532
ENTRYPOINT ["moorage"]
CMD ["run"]
