// What ETL, TRAIN and PRED agree on. RIoTBench's two datasets share no field name, so a row's own fields
// pick the settings that apply to it.
import type { Row } from 'freshet/operators';

/** ETL fills it, and TRAIN reads it. */
export const TABLE = 'readings';

/** The folder of the blob store that TRAIN writes and PRED reads. */
export const MODEL_FOLDER = 'models';

/** Under this topic, TRAIN retains the name of the newest model of each dataset and kind. */
export const MODEL_TOPIC = 'freshet/train/out/models';

export const RANGES: Record<string, [min: number, max: number]> = {
  // SYS
  temperature: [-12.5, 43.1],
  humidity: [10.7, 95.2],
  light: [1345, 26282],
  dust: [186.61, 5188.21],
  airquality_raw: [17, 363],
  // TAXI
  trip_time_in_secs: [140, 3155],
  trip_distance: [1.37, 29.86],
  fare_amount: [6, 201],
  tip_amount: [0.65, 38.55],
  tolls_amount: [2.5, 18],
};

/** The fields that ETL fills in. A taxi's last trips say nothing about its next, so TAXI has none. */
export const INTERPOLATED = ['temperature', 'humidity', 'light', 'dust', 'airquality_raw'];

export const DATASETS = {
  SYS: { features: ['temperature', 'humidity', 'light', 'dust'], target: 'airquality_raw' },
  TAXI: { features: ['trip_time_in_secs', 'trip_distance'], target: 'fare_amount' },
};

const TARGETS = Object.values(DATASETS).map(({ target }) => target);

/** The name of the value that the row's dataset predicts, if the row has it. */
export function targetOf(row: Row): string | undefined {
  return TARGETS.find((name) => typeof row.values[name] === 'number');
}
