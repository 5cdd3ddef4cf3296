import { alertsOfStep, allAlerts } from './alerts.js';
import { deadLetters } from './dead-letters.js';
import { figures } from './figures.js';
import { graph } from './graph.js';
import { historyCharts, recentLatency } from './history-charts.js';
import { rangePicker } from './history-range.js';
import { journey } from './journey.js';
import { nodes } from './nodes.js';
import type { View } from './panel.js';
import { results } from './results.js';
import { sensorDetail, sensorList } from './sensors.js';
import { stepState } from './step-state.js';
import { stepInput, stepOutput } from './step-tuples.js';
import { stepSummary } from './step.js';
import { tasks, tasksOfStep } from './tasks.js';
import { pickedEvents, recentEvents } from './timeline.js';

/** The first is shown unless the address names another. */
export const VIEWS: View[] = [
  {
    id: 'overview',
    title: 'Overview',
    panels: [allAlerts, figures, results, graph, recentLatency, recentEvents],
  },
  {
    id: 'sensors',
    title: 'Sensors',
    panels: [sensorDetail, sensorList],
  },
  {
    id: 'dead-letters',
    title: 'Dead letters',
    count: ({ deadLetters }) => deadLetters.count,
    panels: [deadLetters],
  },
  {
    id: 'history',
    title: 'History',
    panels: [rangePicker, ...historyCharts, pickedEvents],
  },
  {
    id: 'engine',
    title: 'Engine',
    panels: [nodes, journey, tasks],
  },
  {
    id: 'step',
    panels: [stepSummary, alertsOfStep, stepInput, stepOutput, stepState, tasksOfStep],
  },
];
