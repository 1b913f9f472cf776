// Chart.js, set to look like the rest of the console.
import {pageSignal} from '../core/router.js';
import {h} from './dom.js';

/** They stay apart for colour-blind readers, and each series also has a shape of its own. */
export const INKS = {teal: '#0b6b63', blue: '#2f62b3', amber: '#b45f06', grey: '#66737a'};

/** @param {string} description @param {import('chart.js').ChartConfiguration<any>} config */
export function chart(description, config) {
  const {defaults} = Chart;
  Object.assign(defaults, {animation: false, maintainAspectRatio: false, color: '#4d5b62'});
  Object.assign(defaults.font, {size: 13, family: getComputedStyle(document.body).fontFamily});
  Object.assign(defaults.plugins.legend.labels, {usePointStyle: true, boxHeight: 8});
  defaults.plugins.legend.position = 'bottom';
  defaults.borderColor = '#e6ebec';

  const canvas = h('canvas', {role: 'img', 'aria-label': description});
  const frame = h('div', 'chart', canvas);
  const drawn = new Chart(canvas, config);
  pageSignal().addEventListener('abort', () => drawn.destroy());
  return frame;
}
