// RIoTBench's TRAIN. It reads the table that ETL fills, and announces models to PRED.
//
// ticks → read → training-sets ┬ train-regression ───┬ write → upload → models
//                              └ label → train-tree ─┘
// history → parse → table
import { topology, type Simulator } from 'freshet';
import {
  blobUpload,
  citySensors,
  fromMqtt,
  RIOTBENCH_ID_FIELDS,
  rowParse,
  tableInsert,
  tableRange,
  ticks,
  toMqtt,
  writeModel,
} from 'freshet/operators';
import { map } from 'rxjs';
import { MODEL_FOLDER, MODEL_TOPIC, TABLE } from './support/datasets.js';
import { learn } from './support/learn.js';

const HISTORY_TOPIC = 'freshet/train/in/history';

const KEEP_ROWS_MS = 24 * 3_600_000;
const KEEP_MODELS_MS = 7 * 24 * 3_600_000;

function schedule(): Parameters<typeof ticks>[0] {
  const given = process.env.FRESHET_TRAIN_SECONDS;
  if (!given) return { everyMs: 30_000, simulatedEveryMs: 3_000 };
  if (Number(given) > 0) return { everyMs: Math.ceil(Number(given) * 1_000) };
  throw new Error(`FRESHET_TRAIN_SECONDS must be a number above 0, not "${given}"`);
}

/** `SYS-tree-1f3a….json` is announced on `…/SYS-tree`. */
const noticeTopic = (name: string): string => `${MODEL_TOPIC}/${name.slice(0, name.lastIndexOf('-'))}`;

function asHistory(sensors: Simulator): Simulator {
  return {
    rate: sensors.rate,
    start(seed) {
      const next = sensors.start(seed);
      return async (now) => {
        const message = await next(now);
        return message && { ...message, topic: HISTORY_TOPIC };
      };
    },
  };
}

export default topology(
  'train',
  (t) => {
    // Rows are picked by when they were logged, since their own times may be years old.
    const batches = t
      .source('ticks', ticks(schedule()), { on: 'edge' })
      .pipe(
        'span',
        map((now) => ({ from: 0, to: now })),
      )
      .pipe('read', tableRange({ table: TABLE, by: 'logged', limit: 5_000 }), { on: 'cloud' });

    learn(batches)
      .pipe('write', writeModel())
      .pipe('upload', blobUpload({ folder: MODEL_FOLDER, keepMs: KEEP_MODELS_MS }), { on: 'cloud' })
      .sink('models', toMqtt({ topic: noticeTopic, retain: true }));

    // A way into the table without ETL, for rows that are already clean.
    t.source('history', fromMqtt(HISTORY_TOPIC), { on: 'edge' })
      .pipe('parse', rowParse({ sensorField: RIOTBENCH_ID_FIELDS }))
      .sink('table', tableInsert({ table: TABLE, keepMs: KEEP_ROWS_MS }), { on: 'cloud' });
  },
  { simulate: asHistory(citySensors()) },
);
