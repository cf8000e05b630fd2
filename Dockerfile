# docker build --target slim --tag floorcast-slim:0.3.0 .   The embedded gateway and the brake.
# docker build --target full --tag floorcast-full:0.3.0 .   Training and the TF Serving gateway too.

FROM python:3.14-trixie AS wheel
WORKDIR /source
COPY . .
RUN make wheel

FROM wheel AS slim-environment
RUN make environment-slim ENVIRONMENTS=/opt

FROM wheel AS full-environment
# To train on a GPU: --build-arg CUDA=yes
ARG CUDA=
RUN make environment-full ENVIRONMENTS=/opt CUDA=$CUDA

FROM python:3.14-slim-trixie AS runtime
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home floorcast
USER 10001:10001
EXPOSE 50051
ENTRYPOINT ["floorcast"]

FROM runtime AS full
COPY --from=full-environment /opt/full /opt/full
ENV PATH=/opt/full/bin:$PATH

FROM runtime AS slim
COPY --from=slim-environment /opt/slim /opt/slim
ENV PATH=/opt/slim/bin:$PATH
