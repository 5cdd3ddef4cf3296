import * as shipped from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { map } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { declarePart, defineOperator, defineSink, defineSource, topology, z } from '../../src/index.js';
import { FreshetError } from '../../src/platform/errors.js';
import { expand, regionsOf } from '../../src/api/execution-graph.js';
import { validate } from '../../src/api/validate.js';

const source = defineSource('none', { open() {} });
const sink = defineSink('none', { open() {} });
const pass = map((value) => value);
const stateful = defineOperator('stateful', { state: {}, implementations: { plain: () => pass } });
const sized = declarePart({ name: 'sized', summary: '', options: z.object({ size: z.int().min(1) }) });

const build = (body) => topology('test', (t) => body(t.source('in', source), t));
const piped = (operator, options) => (input) => input.pipe('bad', operator, options).sink('out', sink);

describe('the builder', () => {
  it.each([
    ['two steps have this name', (input) => input.pipe('BAD', pass).sink('bad', sink)],
    ['its output goes nowhere', (input) => input.pipe('bad', pass)],
    ['give "on" or "onEach", not both', piped(pass, { on: 'a', onEach: 'b' })],
    ['bad option: parallelism', piped(pass, { parallelism: 0 })],
    ['bad option: parallelism', piped(pass, { parallelism: 121 })],
    ['bad option: Unrecognized key: "paralelism"', piped(pass, { paralelism: 2 })],
    ['bad option: on', piped(pass, { on: 'a/b' })],
    ['bad option: maxBytes', (input) => input.buffer('bad', { maxBytes: 10 }).sink('out', sink)],
    ['bad option: whenFull', (_, t) => t.source('bad', source, { whenFull: 'drop' })],
    ['bad option of sized: size', piped(sized.operator({ size: 0 }, () => stateful))],
    ['it keeps no state for ttlMs', piped(pass, { ttlMs: 5 })],
    ['it has no implementation "fast", only plain', piped(stateful, { implementation: 'fast' })],
    ['its operator has no implementation', piped(defineOperator('empty', { implementations: {} }))],
    ['it keeps state, so it needs a keyBy', piped(stateful, { parallelism: 2 })],
    [
      'it keeps state, so it needs a keyBy',
      (input) => piped(stateful, { parallelism: 2 })(input.keyBy(String).unkeyed()),
    ],
    ['keyBy takes a function', (input) => input.keyBy('sensor').sink('bad', sink)],
    ['expected a part of kind "operator", but got "sink"', piped(sink)],
    ['expected a part of kind "operator", but got "undefined"', piped(undefined)],
    ['expected a part of kind "sink", but got "function"', (input) => input.sink('bad', pass)],
    ['expected a part of kind "source", but got "operator"', (_, t) => t.source('bad', stateful)],
    ['another path joins the two sides', (input) => input.buffer('bad').merge(input).sink('out', sink)],
    [
      'another path joins the two sides',
      (input) => input.buffer('bad').buffer('next').merge(input).sink('out', sink),
    ],
  ])('names the step when it refuses: %s', (problem, body) => {
    expect(() => build(body)).toThrow(`step "bad": ${problem}`);
    expect(() => build(body)).toThrow(FreshetError);
  });

  it('refuses what makes a part, where it was not called', async () => {
    for (const maker of [shipped.kalman, map])
      await expect(testOperator(maker)).rejects.toThrow('call it with ()');
    expect(() => build((input) => input.sink('bad', shipped.toMqtt))).toThrow('call it with ()');
    expect(() => build((_, t) => t.source('bad', shipped.ticks))).toThrow('call it with ()');
  });

  it.each(['', '../up', 'a b', 'a#0', 'a@b', '-a', 'x'.repeat(65), 7])('refuses the name %j', (name) => {
    expect(() => build((input) => input.sink(name, sink))).toThrow(
      `${JSON.stringify(name)} cannot name a step`,
    );
    expect(() => topology(name, () => {})).toThrow(`${JSON.stringify(name)} cannot name a topology`);
  });

  it('refuses a topology that is empty, has a bad option or is named like a shared folder', () => {
    expect(() => topology('test', () => {})).toThrow('has no source');
    expect(() => topology('test', () => {}, { checkpointMs: 0 })).toThrow('checkpointMs');
    expect(() => topology('keys', () => {})).toThrow('is reserved');
  });

  it('refuses a cycle', () => {
    expect(() => build((input) => input.merge(undefined))).toThrow('cannot have a cycle');
    const sound = build(piped(pass));
    expect(() => validate({ ...sound, steps: sound.steps.toReversed() })).toThrow(/step "out".*cycle/);
  });

  it('lets a key reach a parallel step through others, and through a buffer', () => {
    const { steps } = build((input) =>
      input.keyBy(String).pipe('a', pass).buffer('b').pipe('c', stateful, { parallelism: 3 }).sink('d', sink),
    );
    expect(steps.map(({ parallelism }) => parallelism)).toEqual([1, 1, 1, 3, 1]);
  });
});

describe('regions', () => {
  const regions = (built, gateways) =>
    regionsOf(expand(built, () => gateways)).map(({ heads, body }) =>
      [heads, body].map((units) => units.map(({ id }) => id).join(' ')).join(' > '),
    );

  it('end at buffers, and join at merges', () => {
    const built = build((input, t) => {
      input.sink('alert', sink);
      input.buffer('spill').merge(t.source('other', source)).sink('store', sink);
    });
    expect(regions(built, [])).toEqual(['in > alert spill', 'spill other > store']);
  });

  it("keep each gateway's copies apart until they feed a shared step", () => {
    const each = { onEach: 'gateway' };
    const built = topology('test', (t) => t.source('in', source, each).buffer('up', each).sink('out', sink));
    expect(regions(built, ['a', 'b'])).toEqual(['in@a > up@a', 'in@b > up@b', 'up@a up@b > out']);
  });
});
