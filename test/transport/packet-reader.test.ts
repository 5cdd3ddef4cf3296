import fc from 'fast-check';
import { generate, type Packet, parser } from 'mqtt-packet';
import { expect, test } from 'vitest';
import { packetReader } from '../../src/transport/mqtt/packet-reader.js';

const messageId = fc.integer({ min: 1, max: 0xffff });
const packet = fc.oneof(
  fc.record({
    cmd: fc.constant('publish'),
    topic: fc.string({ unit: 'grapheme', minLength: 1 }),
    payload: fc.constantFrom(0, 1, 120, 300, 20_000).map((length) => Buffer.alloc(length, 'abc\0')),
    qos: fc.constantFrom(0, 1, 2),
    dup: fc.boolean(),
    retain: fc.boolean(),
    messageId,
    properties: fc.constantFrom(undefined, { contentType: 'text/plain' }),
  }),
  fc.record({ cmd: fc.constant('puback'), messageId, reasonCode: fc.constantFrom(0, 16, 135) }),
  fc.constant({ cmd: 'pingresp' }),
);

function fieldsOf(given: Packet) {
  const { cmd, topic, payload, qos, dup, retain, messageId, reasonCode } = given as never;
  if (cmd !== 'publish') return { cmd, messageId, reasonCode };
  return { cmd, topic, payload: (payload as Buffer).toString(), qos, dup, retain, messageId };
}

test('reads the same packets as mqtt-packet, wherever the bytes are cut', () => {
  const sizes = fc.array(fc.constantFrom(1, 2, 3, 50, 5_000, 100_000), { minLength: 1 });
  fc.assert(
    fc.property(fc.constantFrom(4, 5), fc.array(packet), sizes, (version, packets, sizes) => {
      const settings = { protocolVersion: version };
      const bytes = Buffer.concat(packets.map((each) => generate(each as Packet, settings)));
      const [expected, read]: [unknown[], unknown[]] = [[], []];
      parser(settings)
        .on('packet', (each) => expected.push(fieldsOf(each)))
        .parse(bytes);
      const take = packetReader(
        version,
        (each) => read.push(fieldsOf(each)),
        (error) => read.push(error),
      );
      for (let i = 0, at = 0; at < bytes.length; i++) take(bytes.subarray(at, (at += sizes[i] ?? 5_000)));
      expect(read).toHaveLength(packets.length);
      expect(read).toEqual(expected);
    }),
    { seed: 1 },
  );
});

test.each([
  ['a topic longer than its packet', [0x30, 3, 0, 9, 97]],
  ['QoS 3', [0x36, 5, 0, 1, 97, 0, 1]],
  ['a length of five bytes', [0x30, 0x84, 0x80, 0x80, 0x80, 0, 1, 97, 98]],
  ['the start of an HTTP response', [...Buffer.from('HTTP')]],
])('refuses %s', (_, bytes) => {
  const events: string[] = [];
  const take = packetReader(
    4,
    ({ cmd }) => events.push(cmd),
    () => events.push('error'),
  );
  take(Buffer.from(bytes));
  expect(events[0]).toBe('error');
});
