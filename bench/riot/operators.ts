// RIoTBench's tasks, each fed with what the one before it made.
import * as op from 'freshet/operators';
import { tempDir } from '../../test/support/basics.js';
import { timeOf } from '../support/load/jobs.js';
import type { Row } from '../support/load/rows.js';
import type { Section } from '../support/report.js';
import { OperatorBench } from './bench.js';

const [ROWS, FILES] = [1_000, 20];
const bySeries = { keyBy: op.series };

const message = (text: string): op.Message => ({ topic: 'sensors/feed', payload: Buffer.from(text) });
const asCsv = ({ values }: op.Row): string => Object.values(values).join(',');
const asXml = ({ values }: op.Row): string =>
  `<row>${Object.entries(values)
    .map(([name, value]) => `<${name}>${value}</${name}>`)
    .join('')}</row>`;

async function parsing(bench: OperatorBench, given: Row[]) {
  const messages = Array.from({ length: ROWS }, (_, i) => message(given[i % given.length]!.at(timeOf(i))));
  const options = { sensorField: op.RIOTBENCH_ID_FIELDS };
  const readings = await bench.operator('SML', op.senmlParse(options), messages);
  const rows = await bench.operator('SML', op.rowParse(options), messages);
  const columns = Object.keys(rows[0]!.values);
  await bench.operator('C2S', op.csvParse({ columns }), rows.map(asCsv).map(message));
  await bench.operator('C2S', op.toSenml({ baseName: false }), rows);
  await bench.operator('XML', op.xmlParse(), rows.map(asXml).map(message));
  const table = Object.fromEntries(rows.map(({ sensor }) => [sensor, { location: 'harbour' }]));
  await bench.operator('ANN', op.annotate<op.Row>({ table }), rows);
  await bench.operator('BLF', op.bloomFilter<op.Row>({ members: Object.keys(table) }), rows);
  return { rows, readings: readings.filter(op.isNumeric) };
}

async function statistics(bench: OperatorBench, readings: op.NumericReading[]): Promise<op.Chart[]> {
  const ranges = Object.fromEntries(readings.map(({ name }) => [name, [0, 100] as [number, number]]));
  await bench.operator('RGF', op.rangeFilter<op.NumericReading>({ ranges }), readings);
  await bench.operator('INP', op.interpolate<op.NumericReading>(), readings, bySeries);
  await bench.operator('AVG', op.blockAverage(), readings, bySeries);
  await bench.operator('KAL', op.kalman(), readings, bySeries);
  await bench.operator('SLR', op.slidingRegression(), readings, bySeries);
  await bench.operator('SOM', op.secondMoment(), readings, { keyBy: ({ name }) => name });
  await bench.operator('DAC', op.distinctCount(), readings);
  const oneSensor = readings.map((reading) => ({ ...reading, sensor: 'all' }));
  return bench.operator('ACC', op.accumulate(), oneSensor);
}

/** The models learn a row's last number from the three before it. */
async function learning(bench: OperatorBench, rows: op.Row[]): Promise<void> {
  const { values } = rows[0]!;
  const features = Object.keys(values)
    .filter((name) => typeof values[name] === 'number')
    .slice(-4);
  const datasets = { rows: { target: features.pop()!, features } };
  const sets = await bench.operator('', op.trainingSets({ datasets }), [{ rows }]);
  const regressions = await bench.operator('MLT', op.regressionTrain(), sets);
  const trees = await bench.operator('DTT', op.treeTrain(), await bench.operator('', op.label(), sets));
  await bench.operator('MLR', op.regressionPredict(), rows, { first: regressions });
  await bench.operator('DTC', op.treeClassify(), rows, { first: trees });
}

async function storing(bench: OperatorBench, rows: op.Row[], charts: op.Chart[]): Promise<void> {
  const [picture] = await bench.operator('PLT', op.plot(), charts);
  const files = Array.from({ length: FILES }, (_, i) => ({ ...picture!, name: `${i}-${picture!.name}` }));
  await bench.operator('LZP', op.compress(), await bench.operator('LZP', op.zip(), files));
  await bench.operator('RZP', op.remoteZip(), files);
  await bench.operator('ABD', op.blobDownload(), await bench.operator('ABU', op.blobUpload(), files));
  const table = { table: 'rows' };
  await bench.sink('ATI', op.tableInsert(table), rows);
  await bench.operator('ATL', op.tableLookup(table), rows);
  const spans = rows.slice(0, FILES).map(({ time }) => ({ from: time, to: time + 1 }));
  await bench.operator('ATR', op.tableRange(table), spans);
}

export async function operators(given: Row[], ms: number): Promise<Section> {
  const bench = new OperatorBench(tempDir(), ms);
  const { rows, readings } = await parsing(bench, given);
  const charts = await statistics(bench, readings);
  await learning(bench, rows);
  await storing(bench, rows, charts);
  return {
    title: 'Peak throughput of each operator',
    method:
      `Each runs alone in its task, with a checkpoint after each pass over what ${ROWS} rows give it. An input to ` +
      `training is ${ROWS} rows, and a file is one chart. Stores are the embedded ones. MQS and MQP are in every dataflow.`,
    header: ['task', 'operator', 'implementation', 'inputs/s'],
    rows: bench.rows,
  };
}
