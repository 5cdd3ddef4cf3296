# From the root of a checkout: docker build -f deploy/Dockerfile -t freshet .
FROM node:26-slim AS build
WORKDIR /opt/freshet
COPY . .
RUN npm ci --omit=dev --ignore-scripts && node scripts/build.js

FROM node:26-slim
WORKDIR /opt/freshet
COPY --from=build /opt/freshet/package.json ./
COPY --from=build /opt/freshet/node_modules node_modules
COPY --from=build /opt/freshet/dist dist
COPY --from=build /opt/freshet/topologies topologies
RUN ln -s /opt/freshet/dist/src/cli/main.js /usr/local/bin/freshet && install -d -o node -g node /data
# Keeps large buffers from fragmenting the heap of a node with large state.
ENV MALLOC_MMAP_THRESHOLD_=262144
USER node
WORKDIR /data
VOLUME /data
ENTRYPOINT ["freshet"]
