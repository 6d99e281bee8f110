// Runs the official PDS and an in-memory PLC directory on 127.0.0.1, with no
// crawler and no app view. Prints their URLs and the secret behind session tokens
// as one line of JSON. Exits when standard input closes, so that it cannot outlive the tests.
const { randomBytes } = require('node:crypto')
const { once } = require('node:events')
const net = require('node:net')
const path = require('node:path')
const { PDS, envToCfg, envToSecrets } = require('@atproto/pds')
const { Database, PlcServer } = require('@did-plc/server')

const [dataDirectory, rateLimits] = process.argv.slice(2)
const secret = () => randomBytes(32).toString('hex')

// Both servers would listen on every interface, so each is handed a loopback socket instead.
async function loopback() {
  const socket = net.createServer().listen(0, '127.0.0.1')
  await once(socket, 'listening')
  const { port } = socket.address()
  return {
    port,
    url: `http://127.0.0.1:${port}`,
    async serve(service) {
      const listen = service.app.listen.bind(service.app)
      service.app.listen = () => listen(socket)
      await service.start()
    },
  }
}

async function main() {
  const plc = await loopback()
  await plc.serve(PlcServer.create({ db: Database.mock(), port: plc.port }))

  const pds = await loopback()
  const env = {
    port: pds.port,
    devMode: true,
    dataDirectory,
    blobstoreDiskLocation: path.join(dataDirectory, 'blobs'),
    didPlcUrl: plc.url,
    serviceHandleDomains: ['.test'],
    inviteRequired: false,
    crawlers: [],
    rateLimitsEnabled: rateLimits === 'true',
    jwtSecret: secret(),
    adminPassword: secret(),
    plcRotationKeyK256PrivateKeyHex: secret(),
  }
  const config = envToCfg(env)
  config.service.publicUrl = pds.url
  await pds.serve(await PDS.create(config, envToSecrets(env)))

  console.log(JSON.stringify({ pds: pds.url, plc: plc.url, jwtSecret: env.jwtSecret }))
}

process.stdin.on('end', () => process.exit(0)).resume()
main().catch((err) => {
  console.error(err)
  process.exit(1)
})
