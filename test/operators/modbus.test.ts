import { once } from 'node:events';
import fc from 'fast-check';
import Modbus from 'modbus-serial';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fromModbus } from '../../operators/index.js';
import { planRequests, registerOf } from '../../operators/industrial/modbus-registers.js';
import { freePort, until } from '../support/basics.js';
import { openSource } from '../support/in-process/open-source.js';

const ILLEGAL_ADDRESS = { modbusErrorCode: 2 };

/** The library's own server. `read(address, unitId)` gives a holding register, and may throw or wait. */
async function startDevice(read, port?) {
  port ??= await freePort();
  const requests = [];
  const vector = {
    getMultipleHoldingRegisters(address, count, unitId, done) {
      requests.push([address, count]);
      Promise.all(Array.from({ length: count }, async (_, i) => read(address + i, unitId))).then(
        (words) => done(null, words),
        done,
      );
    },
    getHoldingRegister: async (address, unitId) => (requests.push([address, 1]), read(address, unitId)),
    getInputRegister: (address) => 1_000 + address,
    getCoil: (address) => address % 3 === 0,
    getDiscreteInput: (address) => address % 3 !== 0,
  };
  const server = new Modbus.ServerTCP(vector, { host: '127.0.0.1', port, unitID: 255 });
  await once(server, 'initialized');
  const stop = () => new Promise((resolve) => server.close(resolve));
  onTestFinished(stop);
  return { port, requests, stop, connections: () => server.socks.size };
}

const source = (port, registers, options?) =>
  fromModbus({
    host: '127.0.0.1',
    port,
    sensor: 'meter',
    everyMs: 20,
    timeoutMs: 30_000,
    registers,
    ...options,
  });

const newest = ({ log }) => Object.fromEntries(log.map(({ name, value }) => [name, value]));

test('reads every table, type and order, with neighbours in one request', async () => {
  const cases = {
    uint16: [{}, 'fffe', 65_534],
    int16: [{ type: 'int16' }, 'fffe', -2],
    uint32: [{ type: 'uint32' }, 'fffefdfc', 0xfffefdfc],
    int32: [{ type: 'int32' }, 'fffffffd', -3],
    cdab: [{ type: 'uint32', wordOrder: 'little' }, '03040102', 0x01020304],
    badc: [{ type: 'uint32', byteOrder: 'little' }, '02010403', 0x01020304],
    dcba: [{ type: 'uint32', wordOrder: 'little', byteOrder: 'little' }, '04030201', 0x01020304],
    oneWord: [{ wordOrder: 'little' }, '0102', 0x0102],
    int64: [{ type: 'int64', wordOrder: 'little' }, 'fffcffffffffffff', -4],
    huge: [{ type: 'uint64' }, 'ffffffffffffffff', '18446744073709551615'],
    float32: [{ type: 'float32' }, '41aa6666', 21.3],
    float64: [{ type: 'float64' }, '400921fb54442d18', Math.PI],
    scaled: [{ scale: 0.1, offset: -40, unit: 'Cel' }, '0191', 0.1],
    zero: [{ scale: 0.1 }, '0000', 0],
  };
  const registers = {
    input: { reference: 30_008 },
    on: { coil: 9 },
    off: { coil: 10 },
    door: { discrete: 1 },
  };
  const expected = { input: 1_007, on: true, off: false, door: true };
  let memory = Buffer.alloc(0);
  for (const [name, [options, hex, value]] of Object.entries(cases)) {
    registers[name] = { holding: memory.length / 2, ...options };
    expected[name] = value;
    memory = Buffer.concat([memory, Buffer.from(hex, 'hex')]);
  }
  const device = await startDevice((address) => memory.readUInt16BE(2 * address));
  const seen = await openSource(source(device.port, registers), { onEach: true, node: 'edge' });
  await until(() => seen.connected);

  expect(newest(seen)).toEqual(expected);
  expect(seen.log.find(({ name }) => name === 'scaled')).toEqual({
    sensor: 'meter',
    name: 'scaled',
    value: 0.1,
    unit: 'Cel',
    time: expect.any(Number),
    fields: { node: 'edge' },
  });
  expect(device.requests[0]).toEqual([0, memory.length / 2]);
  await seen.stop();
  await until(() => device.connections() === 0);
});

test('names a register that fails or is not a number, reads the others, and notices the cure', async () => {
  let isBroken = true;
  const { port } = await startDevice((address) => {
    if (isBroken && address === 1) throw ILLEGAL_ADDRESS;
    return address < 3 ? address : isBroken ? 0xffff : 0;
  });
  const registers = {
    a: { holding: 0 },
    b: { holding: 1 },
    c: { holding: 2 },
    d: { holding: 3, type: 'float32' },
  };
  const seen = await openSource(source(port, registers));
  await until(() => seen.connected);
  expect(newest(seen)).toEqual({ a: 0, c: 2 });
  expect(seen.problems).toEqual([
    expect.stringMatching(/^"b" \(holding 1 of unit 1\): .*Illegal data address/),
    '"d" (holding 3 of unit 1) is NaN',
  ]);

  isBroken = false;
  await until(() => seen.problems.length === 0);
  expect(newest(seen)).toEqual({ a: 0, b: 1, c: 2, d: 0 });
});

test('a late answer is not taken for the next, and a silent unit or address silences no other', async () => {
  const late = [];
  const { port } = await startDevice((address, unitId) => {
    if (unitId === 1 || address === 0) return new Promise((resolve) => late.push(resolve));
    for (const answer of late.splice(0)) answer(666);
    return address;
  });
  const registers = {
    dead: { holding: 7 },
    ignored: { holding: 0, unitId: 2 },
    good: { holding: 7, unitId: 2 },
  };
  const seen = await openSource(source(port, registers, { timeoutMs: 100 }));
  await until(() => seen.log.length >= 2 && seen.problems.some((text) => text.includes('"ignored"')));
  expect(new Set(seen.log.map(({ name, value }) => `${name} ${value}`))).toEqual(new Set(['good 7']));
  expect(seen.problems).toContain('"dead" (holding 7 of unit 1): no answer within 100 ms');
  expect(seen.drops).toContain('poll skipped');
});

test('gives the cause of an outage, recovers, and leaves the device alone while the log is full', async () => {
  const first = await startDevice(() => 1);
  const seen = await openSource(source(first.port, { a: { holding: 0 } }));
  await until(() => seen.connected);
  await first.stop();
  await until(() => seen.cause?.includes('ECONNREFUSED'));
  expect(seen.connected).toBe(false);

  const second = await startDevice(() => 2, first.port);
  await until(() => seen.connected && newest(seen).a === 2);

  const makeRoom = seen.fill();
  const skipped = () => seen.drops.filter((reason) => reason === 'log full').length;
  await until(() => skipped() > 0);
  const [asked, before] = [second.requests.length, skipped()];
  await until(() => skipped() > before + 2);
  expect(second.requests).toHaveLength(asked);
  makeRoom();
  await until(() => second.requests.length > asked);
});

test('a simulated source takes samples, and does not connect', async () => {
  const device = await startDevice(() => 1);
  const simulated = source(device.port, { a: { holding: 5, unit: 'W' } });
  expect((await openSource(simulated, { simulated: true })).connected).toBe(true);
  const live = await openSource(source(device.port, { a: { holding: 0 } }));
  await until(() => live.log.length >= 2);
  expect(device.connections()).toBe(1);
  expect(simulated.fromMessage({ topic: 'meter/a', payload: Buffer.from('7') })).toMatchObject({
    sensor: 'meter',
    name: 'a',
    value: 7,
    unit: 'W',
  });
});

describe('the register map', () => {
  const defaults = { sensor: 's', unitId: 1, wordOrder: 'big', byteOrder: 'big', zeroBased: false };

  test.each([
    [{ reference: 40_001 }, 'holding', 0],
    [{ reference: 465_536 }, 'holding', 65_535],
    [{ reference: 10_002 }, 'discrete', 1],
    [{ reference: 17 }, 'coil', 16],
    [{ reference: '010002' }, 'coil', 10_001],
  ])('%j is %s %i', (given, table, address) => {
    expect(registerOf('a', given, defaults)).toMatchObject({ table, address });
  });

  test.each([
    [{ holding: 40_001 }, /"a".*write reference: 40001.*zeroBased/],
    [{ reference: 40_000 }, /no reference number/],
    [{ reference: 20_001 }, /no reference number/],
    [{ holding: 1, input: 1 }, /give one of/],
    [{ coil: 1, scale: 2 }, /true or false/],
    [{ holding: 65_535, type: 'int32' }, /past the last address/],
  ])('%j is refused', (given, problem) => {
    expect(source(502, { a: given }).problem).toMatch(problem);
  });

  test('zeroBased allows an address that looks like a reference number', () => {
    expect(registerOf('a', { holding: 40_001 }, { ...defaults, zeroBased: true }).address).toBe(40_001);
  });

  test('requests keep to the limits, hold each value whole, and cover no more than maxGap', () => {
    const given = fc.oneof(
      fc.record({ holding: fc.nat(400), type: fc.constantFrom('int16', 'float64'), unitId: fc.nat(1) }),
      fc.record({ coil: fc.nat(5_000) }),
    );
    const property = fc.property(fc.array(given, { size: 'large' }), fc.nat(300), (all, maxGap) => {
      const registers = all.map((each, index) => registerOf(`r${index}`, each, defaults));
      const requests = planRequests(registers, maxGap);
      expect(requests.flatMap((request) => request.registers)).toHaveLength(registers.length);
      for (const request of requests) {
        expect(request.count).toBeLessThanOrEqual(request.table === 'coil' ? 2_000 : 125);
        let end = request.address;
        for (const { unitId, table, address, count } of request.registers) {
          expect(unitId === request.unitId && table === request.table && address <= end + maxGap).toBe(true);
          end = Math.max(end, address + count);
        }
        expect(end).toBe(request.address + request.count);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 20 });
  });
});
