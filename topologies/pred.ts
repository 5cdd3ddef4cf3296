// RIoTBench's PRED. It swaps in each model that TRAIN announces.
//
// notices → download → read → models ⇒ classify, predict
// sensors → parse ┬ classify → class
//                 ├ predict ───────────┬ estimate-error → error
//                 └ targets → average ─┘
import { emitEach, topology } from 'freshet';
import {
  blobDownload,
  blockAverage,
  citySensors,
  collectRows,
  errorEstimate,
  fromMqtt,
  readModel,
  regressionPredict,
  RIOTBENCH_ID_FIELDS,
  rowParse,
  toMqtt,
  treeClassify,
  type Message,
  type Model,
  type NumericReading,
  type Row,
} from 'freshet/operators';
import { map } from 'rxjs';
import { MODEL_FOLDER, MODEL_TOPIC, targetOf } from './support/datasets.js';
import { learn } from './support/learn.js';

/** An empty message only clears a retained notice. */
const modelNames = emitEach<Message, string>(({ payload }, emit) => {
  if (payload.length > 0) emit(new TextDecoder().decode(payload));
});

const targets = emitEach<Row, NumericReading>((row, emit) => {
  const name = targetOf(row);
  if (name) emit({ sensor: row.sensor, name, time: row.time, value: Number(row.values[name]) });
});

const provisional = map((model: Model): Model => ({ ...model, provisional: true }));
const byTarget = ({ name }: { name: string }): string => name;

export default topology(
  'pred',
  (t) => {
    const rows = t
      .source('sensors', fromMqtt('sensors/#'), { on: 'edge' })
      .pipe('parse', rowParse({ sensorField: RIOTBENCH_ID_FIELDS }));

    // The buffer keeps a stalled blob store from delaying predictions.
    const announced = t
      .source('notices', fromMqtt(`${MODEL_TOPIC}/#`, { retained: true }), { on: 'edge' })
      .pipe('names', modelNames)
      .pipe('download', blobDownload({ folder: MODEL_FOLDER }), { on: 'cloud' })
      .pipe('read', readModel())
      .buffer('models', { on: 'edge' });

    // Until TRAIN has announced any, models learned from each dataset's first rows stand in.
    const firstRows = rows
      .keyBy((row) => targetOf(row) ?? '')
      .pipe('first-rows', collectRows({ count: 100, once: true }));
    const standIns = learn(firstRows).pipe('provisional', provisional);

    const rowsAndModels = rows.merge(announced.merge(standIns).broadcast());
    rowsAndModels.pipe('classify', treeClassify()).sink('class', toMqtt());

    const averages = rows.pipe('targets', targets).keyBy(byTarget).pipe('average', blockAverage());
    rowsAndModels
      .pipe('predict', regressionPredict())
      .merge(averages)
      .keyBy(byTarget)
      .pipe('estimate-error', errorEstimate())
      .sink('error', toMqtt());
  },
  { simulate: citySensors() },
);
