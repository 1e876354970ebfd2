# docker build --build-arg MOORAGE=<your Moorage image> -t moorage-racks examples/plugin
ARG MOORAGE
FROM ${MOORAGE}
USER 0
COPY . /plugin
RUN pip install --no-cache-dir /plugin && rm -r /plugin
USER 65532:65532
