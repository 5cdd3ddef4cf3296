import { topology } from 'freshet';
import { fromMqtt, toMqtt, topicLevel } from 'freshet/operators';
import { describe, expect, it } from 'vitest';
import { jobGraphOf } from '../../src/api/job-graph.js';
import * as loops from '../../src/api/loops.js';

const loopWarnings = (built, run?) => loops.loopWarnings(jobGraphOf(built, run?.topicOverride), run);

const warningsOf = (source, sink, run?) =>
  loopWarnings(
    topology('test', (t) => t.source('in', source).sink('out', toMqtt(sink))),
    run,
  );

const sensors = fromMqtt('sensors/#');
const gateway = fromMqtt('sensors/#', { broker: 'mqtt://gateway' });

describe('a loop through a broker', () => {
  it.each([
    ['sensors/mean', sensors, { topic: 'sensors/mean' }],
    ['freshet/test/out/out', fromMqtt('freshet/#'), {}],
    ['sensors/…', sensors, { topic: ({ fields }) => `sensors/${topicLevel(fields.room)}` }],
    ['sensors/…/mean', sensors, { topic: ({ sensor }) => `${sensor}/mean` }],
    ['home/…/t', fromMqtt('$share/g/home/:room/t'), { topic: ({ room }) => `home/${room}/t` }],
    ['sensors/a', gateway, { topic: 'sensors/a', broker: { url: 'gateway:1883' } }],
    ['sensors/a', gateway, { topic: 'sensors/a' }, { brokerUrls: ['mqtt://gateway:1883'] }],
    ['sensors/a', gateway, { topic: 'sensors/a' }, { simulated: true }],
    ['alarm', sensors, { topic: 'alarm' }, { topicOverride: '#' }],
  ])('is found on %s', (topic, source, sink, run?) => {
    expect(warningsOf(source, sink, run)).toEqual([
      expect.stringContaining(`step "out" can publish to ${topic}, which "in" reads`),
    ]);
  });

  it.each([
    [fromMqtt('#'), {}],
    [
      fromMqtt('sensors/#', { exclude: 'sensors/+/mean' }),
      { topic: ({ sensor }) => `sensors/${topicLevel(sensor)}/mean` },
    ],
    [sensors, { topic: ({ sensor }) => sensor.replace('sensors/', 'means/') }],
    [sensors, { topic: ({ site }) => `${site}/alarm` }],
    [fromMqtt('site/raw/#'), { topic: ({ room }) => `site/${room}/alarm` }],
    [sensors, { topic: ([first]) => first }],
    [sensors, { topic: 'sensors/a' }, { topicOverride: 'other/#' }],
    [gateway, { topic: 'sensors/a' }],
  ])('is not seen where there is none (%#)', (source, sink, run?) => {
    expect(warningsOf(source, sink, run)).toEqual([]);
  });

  it('may pass through another branch, but must come back', () => {
    const chain = (end) =>
      topology('test', (t) => {
        t.source('a', fromMqtt('a')).sink('to-b', toMqtt({ topic: 'b' }));
        t.source('b', fromMqtt('b')).sink('last', toMqtt({ topic: end }));
      });
    expect([loopWarnings(chain('c')).length, loopWarnings(chain('a')).length]).toEqual([0, 2]);
  });

  it.each(
    Object.entries(
      import.meta.glob(['../../topologies/*.ts', '../../{examples,templates}/*/topology.ts', '!**/*.d.ts']),
    ),
  )('is not in %s', async (_, load) => {
    const { default: shipped } = await load();
    expect([...loopWarnings(shipped), ...loopWarnings(shipped, { simulated: true })]).toEqual([]);
  });
});
