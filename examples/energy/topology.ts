// Each meter's bill by day and by month. Meters publish their total in kWh, and the supplier publishes each new price.
import { topology, z } from 'freshet';
import { counterDelta, fromMqtt, jsonParse, monthWindow, toMqtt, tumblingWindow } from 'freshet/operators';
import { bill, charge } from './bill.js';
import { metersAndPrices } from './simulator.js';

// #region topology
const HOUR = 3_600_000;
const local = { timezone: 'Europe/Berlin' };
const time = z.iso.datetime({ offset: true }).transform(Date.parse);
const Meter = z.object({ sensor: z.string(), time, value: z.number() });
const Tariff = z.object({ time, price: z.number() });

export default topology(
  'energy',
  (t) => {
    const tariffs = t.source('tariffs', fromMqtt('tariff')).pipe('prices', jsonParse(Tariff));
    const charges = t
      .source('meters', fromMqtt('meters/+'))
      .pipe('totals', jsonParse(Meter))
      .keyBy(({ sensor }) => sensor)
      .pipe('used', counterDelta({ spread: { sizeMs: HOUR / 4 }, amend: true }))
      .joinLatest('charges', tariffs.broadcast(), charge, { waitMs: 2 * HOUR, idleMs: Infinity });

    charges
      .pipe('days', tumblingWindow({ sizeMs: 24 * HOUR, ...local, aggregate: bill }))
      .sink('daily', toMqtt());
    charges.pipe('months', monthWindow({ ...local, aggregate: bill })).sink('monthly', toMqtt());
  },
  { simulate: metersAndPrices() },
);
// #endregion
