import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { ReplayWindow } from '../../src/transport/datagram.js';
import { Endpoint } from '../../src/transport/endpoint.js';
import { KEY, simulated } from '../support/in-process/simulated.js';

/** An endpoint whose bus is in the test's hands. */
function tapped(address, { key = KEY, incarnation = address.padEnd(8, '0') } = {}) {
  const tap = { sent: [], received: [], faults: [] };
  const endpoint = new Endpoint({ address, incarnation }, key, simulated().clock, ({ onMessage }) => {
    tap.deliver = onMessage;
    return { connected: true, publish: (_, bytes) => tap.sent.push(bytes) };
  });
  endpoint.bind('port', (message) => tap.received.push(message));
  endpoint.onRefusal = ({ fault }) => tap.faults.push(fault);
  const write = (to, message) => {
    endpoint.send(to, 'port', message);
    return tap.sent.at(-1);
  };
  return Object.assign(tap, { endpoint, peer: endpoint.self, write });
}

describe('an endpoint', () => {
  it('delivers a message, compressed or not', () => {
    const [a, b] = [tapped('a'), tapped('b')];
    const text = 'reading '.repeat(200);
    const [plain, compressed] = [a.write(b.peer, text), a.write({ ...b.peer, compress: true }, text)];
    [plain, compressed].forEach(b.deliver);
    expect(b.received).toEqual([text, text]);
    expect(compressed.length).toBeLessThan(plain.length / 4);
  });

  it('compresses for a metered link only while little is sent, and never a probe', () => {
    const [a, b] = [tapped('a'), tapped('b')];
    const text = 'reading '.repeat(200);
    const probe = a.write({ ...b.peer, compress: false }, text);
    const burst = Array.from({ length: 40 }, () => a.write({ ...b.peer, compress: 'whileQuiet' }, text));
    burst.forEach(b.deliver);
    expect(b.received).toEqual(burst.map(() => text));
    expect(burst[0].length).toBeLessThan(probe.length / 4);
    expect(burst.at(-1).length).toBe(probe.length);
  });

  it('refuses and counts a message under another key', () => {
    const b = tapped('b');
    b.deliver(tapped('a', { key: Buffer.alloc(32, 8) }).write(b.peer, 'hello'));
    expect([b.received, b.faults, b.endpoint.refused]).toEqual([[], ['signature'], 1]);
  });

  it('refuses and counts a message with any bit changed, or cut anywhere', () => {
    const b = tapped('b');
    const bytes = tapped('a').write(b.peer, 'hello');
    for (let bit = 0; bit < 8 * bytes.length; bit++)
      b.deliver(bytes.map((byte, i) => (i === bit >> 3 ? byte ^ (1 << (bit % 8)) : byte)));
    for (let length = 0; length < bytes.length; length++) b.deliver(bytes.subarray(0, length));
    expect([b.received, b.endpoint.refused]).toEqual([[], 9 * bytes.length]);
    b.deliver(bytes);
    expect(b.received).toEqual(['hello']);
  });

  it('refuses and counts a replay, to the same process, a later one or another', () => {
    const [b, later, other] = [tapped('b'), tapped('b', { incarnation: 'laterone' }), tapped('c')];
    const bytes = tapped('a').write(b.peer, 'once');
    for (const receiver of [b, b, later, other]) receiver.deliver(bytes);
    expect(
      [b, later, other].map(({ received, faults, endpoint }) => [received, faults, endpoint.refused]),
    ).toEqual([
      [['once'], ['replay'], 1],
      [[], ['replay'], 1],
      [[], ['replay'], 1],
    ]);
  });

  it('refuses any bytes at all without throwing', () => {
    const b = tapped('b');
    const samples = fc.sample(fc.uint8Array({ maxLength: 120, size: 'max' }), { seed: 1, numRuns: 300 });
    samples.forEach(b.deliver);
    expect([b.received, b.endpoint.refused]).toEqual([[], 300]);
  });
});

it('a replay window admits each counter once, unless it is over 31 behind', () => {
  const property = fc.property(fc.array(fc.integer({ min: 1, max: 90 }), { size: 'medium' }), (counters) => {
    const [window, admitted] = [new ReplayWindow(), new Set()];
    for (const counter of counters) {
      const isFresh = !admitted.has(counter) && counter > Math.max(0, ...admitted) - 32;
      expect(window.admit(counter)).toBe(isFresh);
      if (isFresh) admitted.add(counter);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
