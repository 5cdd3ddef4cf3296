import type { Chart } from '../../src/tools/chart.js';
import { median, type Section, type Target } from '../support/report.js';
import { type BrokerChoice, freshetSubject, type Start, underLoad } from '../support/subject.js';
import { type Effort, inRounds } from './effort.js';
import { bareCallback } from './rivals/bare-callback.js';
import { installNodeRed, NODE_RED_VERSION, nodeRed } from './rivals/node-red.js';

const [RATE, IN_FLIGHT] = [1_000, 200];

export const HEADER = [
  '',
  'p50 ms',
  'p99 ms',
  'messages/s',
  'CPU µs a message',
  'memory MB',
  'wrong or missing',
];

const SIDES = {
  'Freshet, 1 process': freshetSubject('smooth', ['--nodes', '1']),
  'Freshet, 3 nodes': freshetSubject('smooth'),
  'Node-RED': nodeRed({ noDelay: false }),
  'Node-RED, no Nagle': nodeRed({ noDelay: true }),
  'MQTT.js callback': bareCallback('smooth'),
};

export function measure(start: Start, scale: number, broker: BrokerChoice) {
  return underLoad(
    start,
    { job: 'smooth' },
    async (run) => {
      const warmUp = await run({ inFlight: IN_FLIGHT, ms: 2_000 * scale });
      const steady = await run({ rate: RATE, ms: 2_000 * scale });
      const { rate, cpuUsEach, memoryMb, faults } = await run({ inFlight: IN_FLIGHT, ms: 2_000 * scale });
      const { p50, p99 } = steady;
      return { p50, p99, rate, cpuUsEach, memoryMb, faults: warmUp.faults + steady.faults + faults };
    },
    broker,
  );
}

export type Figures = Awaited<ReturnType<typeof measure>>;

export function summary(samples: Figures[]): Figures {
  const middle = (name: keyof Figures): number => median(samples.map((sample) => sample[name]));
  return {
    p50: middle('p50'),
    p99: middle('p99'),
    rate: middle('rate'),
    cpuUsEach: middle('cpuUsEach'),
    memoryMb: middle('memoryMb'),
    faults: samples.reduce((sum, { faults }) => sum + faults, 0),
  };
}

export async function smooth(effort: Effort): Promise<Section> {
  installNodeRed();
  const names = Object.keys(SIDES);
  const samples = await inRounds(effort.rounds, Object.values(SIDES), (start) =>
    measure(start, effort.scale, effort.broker),
  );
  const sides = samples.map(summary);
  const [one, three, rival, , bare] = sides as [Figures, Figures, Figures, Figures, Figures];
  const bars = (title: string, yLabel: string, figure: keyof Figures): Chart => {
    const series = sides.map((side, index) => ({ name: names[index]!, values: [side[figure]] }));
    return { kind: 'bar', title, xLabel: '', yLabel, x: [''], series };
  };
  const target = (what: string, figure: number, bound: Target['bound'], limit: number): Target => ({
    what: `smooth, ${what}`,
    figure,
    bound,
    limit,
  });
  return {
    title: 'Smoothing, against Node-RED and a bare callback',
    method:
      `100 sensors, one SenML reading a message, QoS 1 both ways. Latency is at ${RATE} messages/s; throughput, ` +
      `CPU and memory are with ${IN_FLIGHT} in flight, over all of a side's processes. Medians of ${effort.rounds} ` +
      `fresh starts. Only Freshet logs its input and checkpoints its state. Node-RED is ${NODE_RED_VERSION} as ` +
      'shipped, and again with its socket patched to send at once.',
    header: HEADER,
    rows: sides.map((side, index) => [names[index], ...Object.values(side)]),
    charts: {
      'smooth-throughput': bars('smooth: throughput', 'messages a second', 'rate'),
      'smooth-latency': bars(`smooth: median latency at ${RATE} messages/s`, 'ms', 'p50'),
    },
    targets: [
      target('3 nodes ÷ Node-RED: CPU a message', three.cpuUsEach / rival.cpuUsEach, 'at most', 1),
      target('3 nodes ÷ Node-RED: p99', three.p99 / rival.p99, 'at most', 1),
      target('3 nodes ÷ Node-RED: memory', three.memoryMb / rival.memoryMb, 'at most', 1.6),
      target('1 process ÷ the callback: p50', one.p50 / bare.p50, 'at most', 1.25),
      target('1 process ÷ the callback: p99', one.p99 / bare.p99, 'at most', 2),
      target('1 process ÷ the callback: CPU a message', one.cpuUsEach / bare.cpuUsEach, 'at most', 1.1),
      target('1 process ÷ the callback: memory', one.memoryMb / bare.memoryMb, 'at most', 1.1),
      {
        what: 'smooth: wrong or missing results',
        figure: one.faults + three.faults,
        bound: 'at most',
        limit: 0,
      },
    ],
    samples: Object.fromEntries(names.map((name, index) => [name, samples[index]])),
  };
}
