import type { Aggregate } from 'freshet/operators';

interface Amount {
  kwh: number;
  cost: number;
}

// #region bill
export function charge(used: { time: number; value: number }, tariff?: { price: number }) {
  if (!tariff) throw new Error('no tariff is known for this time');
  return { time: used.time, kwh: used.value, cost: used.value * tariff.price };
}

export const bill: Aggregate<ReturnType<typeof charge>, Amount, Amount> = {
  create: () => ({ kwh: 0, cost: 0 }),
  add: (sum, { kwh, cost }) => ({ kwh: sum.kwh + kwh, cost: sum.cost + cost }),
  result: ({ kwh, cost }) => ({ kwh: Number(kwh.toFixed(3)), cost: Number(cost.toFixed(2)) }),
};
// #endregion
