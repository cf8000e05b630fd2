// Calls a gateway in each way with grpc-js, and prints what came back. For check_clients.py.
const grpc = require("@grpc/grpc-js");
const [address, protoFile] = process.argv.slice(1);
const proto = require("@grpc/proto-loader").loadSync(protoFile);
const { FloorService } = grpc.loadPackageDefinition(proto).floorcast.v1;

const connect = (options) => new FloorService(address, grpc.credentials.createInsecure(), options);
const plain = connect({});
const gzip = connect({ "grpc.default_compression_algorithm": grpc.compressionAlgorithms.gzip });

const request = (count, fields) => ({
  auction: 1,
  risk: 0.3,
  impressions: Array(count).fill({ placement: { id: "/1234/slot-1" } }),
  ...fields,
});

const call = (client, sent) =>
  new Promise((resolve) =>
    client.getFloors(sent, { deadline: Date.now() + 30000 }, (error, answer) =>
      resolve(error ? [error.code, error.details] : answer.floors.length),
    ),
  );

async function stream() {
  const floors = plain.streamFloors();
  for (let number = 0; number < 300; number++) {
    floors.write(request(3, { id: String(number), risk: number === 7 ? 2 : 0.3 }));
  }
  floors.end();
  const ids = [];
  for await (const response of floors) ids.push(response.error?.code ?? response.id);
  return ids;
}

(async () => {
  const results = {
    floors: await Promise.all([call(plain, request(1)), call(plain, request(1000))]),
    gzip: await call(gzip, request(100)),
    invalid: await call(plain, request(1, { currency: "€" })),
    tooLarge: (await call(plain, request(1, { id: "x".repeat(3000000) })))[0],
    stream: await stream(),
  };
  console.log(JSON.stringify(results));
  plain.close();
  gzip.close();
})();
