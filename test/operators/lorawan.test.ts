import { topology } from 'freshet';
import { fromMqtt, lorawanDecode, lorawanParse, toMqtt } from 'freshet/operators';
import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';

const TIME = '2026-05-25T13:42:11.412345678Z';
const MS = Date.UTC(2026, 4, 25, 13, 42, 11, 412);
const EUI = '70b3d57ed005b89a';
const IDS = { device_id: 'probe', application_ids: { application_id: 'farm' }, dev_eui: EUI.toUpperCase() };
const base64 = (hex) => Buffer.from(hex, 'hex').toString('base64');

const thingsStack = (more) => [
  'v3/farm@ttn/devices/probe/up',
  {
    end_device_ids: IDS,
    uplink_message: {
      received_at: TIME,
      f_port: 2,
      frm_payload: base64('012b'),
      rx_metadata: [
        { gateway_ids: { gateway_id: 'far' }, rssi: -110, snr: -3 },
        { gateway_ids: { gateway_id: '0303030303030303' }, channel_rssi: -68 },
      ],
      settings: { data_rate: { lora: { spreading_factor: 7 } } },
      version_ids: { model_id: 'soil' },
      ...more,
    },
  },
];
const deviceInfo = { devEui: EUI, deviceName: 'probe', applicationName: 'farm', deviceProfileName: 'soil' };
const chirpStack = (type, more) => [
  `application/1/device/${EUI}/event/${type}`,
  { time: TIME, deviceInfo, ...more },
];
const up = { fPort: 2, data: base64('012b') };
const version4 = chirpStack('up', {
  ...up,
  object: { level: 299 },
  rxInfo: [{ gatewayId: '0303030303030303', rssi: -68 }],
  txInfo: { modulation: { lora: { spreadingFactor: 7 } } },
});
const version3 = [
  `application/1/device/${EUI}/event/up`,
  {
    ...up,
    ...deviceInfo,
    devEui: undefined,
    devEUI: base64(EUI),
    publishedAt: TIME,
    objectJSON: '{"level":299}',
    rxInfo: [{ gatewayID: 'AwMDAwMDAwM=', rssi: -68, loRaSNR: 0, time: null }],
    txInfo: { modulation: 'LORA', loRaModulationInfo: { spreadingFactor: 7 } },
  },
];

const site = (options) =>
  topology('site', (t) =>
    t
      .source('in', fromMqtt('#'))
      .pipe('parse', lorawanParse())
      .pipe('decode', lorawanDecode(options))
      .sink('out', toMqtt()),
  );

async function run(options, ...messages) {
  const t = await testTopology(site(options), { now: MS + 500 });
  for (const message of messages) await t.publish(...message);
  const pairs = t.output('out').map(({ name, value }) => [name, value]);
  return { t, pairs, values: Object.fromEntries(pairs), reasons: t.rejected.map(({ reason }) => reason) };
}

test.each([
  ['The Things Stack', thingsStack({ decoded_payload: { level: 299 } })],
  ['ChirpStack 4', version4],
  ['ChirpStack 3', version3],
])('%s gives the same readings, with the zeros that it leaves out', async (_, message) => {
  const { t, values } = await run({}, message);
  expect(values).toEqual({
    level: 299,
    'lora.rssi': -68,
    'lora.snr': 0,
    'lora.spreadingFactor': 7,
    'lora.frameCounter': 0,
  });
  const fields = { device: 'probe', application: 'farm', profile: 'soil', gateway: '0303030303030303' };
  expect(t.output('out')[0]).toEqual({ sensor: EUI, name: 'level', value: 299, time: MS, fields });
});

test.each([
  ({ bytes, fPort }) => ({ data: { level: bytes[0] * 256 + bytes[1] + fPort - 2 } }),
  'function decodeUplink(input) { i = input.bytes; return { data: { level: ((i[0] << 8) | i[1]).toFixed(1) }, errors: [] }; }',
  Buffer.from(
    '\ufeffconst decodeUplink = (i) => ({ data: { level: Buffer.from(i.bytes).readUInt16BE() } }) // end',
    'utf16le',
  ),
  'module.exports = { decodeUplink: (i) => (console.log(i), { data: { level: i.bytes instanceof Array && i.recvTime instanceof Date && 299 } }) };',
  'export function decodeUplink(i) { return { data: { level: i.recvTime.getUTCMilliseconds() - 113 } }; }',
  'function Decoder(bytes, port) { return { level: 297 + port }; }',
  'function Decode(port, bytes) { return { level: 297 + port }; }',
  'var total = 0; function decodeUplink() { total += 299; return { data: { level: total } }; }',
])('a codec as vendors ship it: %#', async (codec) => {
  const { pairs } = await run(
    { codec, signal: false },
    thingsStack({ decoded_payload: { other: 1 } }),
    version4,
  );
  expect(pairs).toEqual([
    ['level', 299],
    ['level', 299],
  ]);
});

test('a codec is chosen by DevEUI, name or profile, and its history keeps its times', async () => {
  const says = (from) => () => ({
    data: { from, log: [{ time: new Date(MS - 60_000), level: 1 }] },
    warnings: ['low'],
  });
  const codecs = { soil: says('profile'), probe: says('name'), [EUI.toUpperCase()]: says('eui') };
  for (const [count, from] of ['default', 'profile', 'name', 'eui'].entries()) {
    const options = {
      codec: says('default'),
      codecs: Object.fromEntries(Object.entries(codecs).slice(0, count)),
      signal: false,
    };
    const { t } = await run(options, version4);
    expect(t.output('out')).toMatchObject([
      { value: from, time: MS },
      { name: 'log.0.level', time: MS - 60_000 },
    ]);
    expect(t.warnings).toEqual([expect.stringContaining(`${EUI}: low`)]);
  }
});

test('other events are counted, and a status gives the battery', async () => {
  const { t, pairs } = await run(
    { codec: () => ({ errors: ['called'] }) },
    ['v3/farm/devices/probe/join', { end_device_ids: IDS, join_accept: {} }],
    ['v3/farm/devices/probe/down/ack', { end_device_ids: IDS, downlink_ack: {} }],
    ['v3/farm/devices/probe/down/push', { downlinks: [] }],
    chirpStack('join'),
    chirpStack('txack'),
    chirpStack('log', { description: 'frame-counter reset' }),
    chirpStack('status', { margin: 6, batteryLevel: 75.5 }),
    chirpStack('status', { batteryLevelUnavailable: true, batteryLevel: 0 }),
    chirpStack('up', { fCnt: 9 }),
  );
  expect(pairs).toEqual([
    ['lora.margin', 6],
    ['lora.battery', 75.5],
    ['lora.margin', 0],
    ['lora.frameCounter', 9],
  ]);
  expect(t.drops).toEqual({ join: 2, downlink: 3, 'network log': 1 });
  expect(t.warnings).toEqual([expect.stringContaining('frame-counter reset')]);
});

test.each([
  ['is not JSON', {}, ['a/up', Buffer.from([10, 36, 255])]],
  ['no event of', {}, ['a/up', { temperature: 1 }]],
  ["gateway's encrypted frame", {}, ['eu868/gateway/1/event/up', { phyPayload: 'AA==' }]],
  ['frm_payload is wrong', {}, thingsStack({ frm_payload: '*' })],
  ['still encrypted', {}, thingsStack({ app_s_key: {} })],
  ['no codec for "probe"', {}, thingsStack()],
  ['refused the frame: too short', { codec: () => ({ data: { a: 1 }, errors: ['too short'] }) }, version4],
  ['returned no data', { codec: 'function decodeUplink() {}' }, version4],
  ['failed on port 2: bad', { codec: 'function decodeUplink() { throw "bad" }' }, version4],
  ['timed out', { codec: 'function decodeUplink() { for (;;); }' }, version4],
])('a dead letter says: %s', async (cause, options, message) => {
  expect(await run(options, message)).toMatchObject({ pairs: [], reasons: [expect.stringContaining(cause)] });
});

test.each(['function decode( {', 'var a = 1;'])('the script %j is refused before anything runs', (codec) => {
  expect(() => site({ codec })).toThrow(/decode.*script cannot be used/);
});
