// Each shard's size and load, the forecast, and what the balancer means to do.
import {get, send} from '../core/api.js';
import {count, size} from '../core/format.js';
import {say, t} from '../core/language.js';
import {ask} from '../ui/actions.js';
import {chart, INKS} from '../ui/chart.js';
import {h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {button, card, notice, tile} from '../ui/widgets.js';

const STEPS = {
  split: ['计划拆分', 'To split'],
  move: ['计划迁移', 'To move'],
  compact: ['计划压实', 'To compact'],
};

/** @param {Row[]} shards */
const loadChart = (shards) =>
  chart(t('各分片的负载与预测', 'Load and forecast by shard'), {
    type: 'bar',
    data: {
      labels: shards.map(({id}) => id),
      datasets: [
        {
          type: 'line',
          label: t('下一周期预测', 'Forecast'),
          data: shards.map(({forecast}) => forecast),
          showLine: false,
          pointStyle: 'rectRot',
          pointRadius: 6,
          backgroundColor: INKS.amber,
        },
        {
          label: t('上一周期负载', 'Load'),
          data: shards.map(({load}) => load),
          pointStyle: 'rect',
          backgroundColor: INKS.teal,
        },
      ],
    },
    options: {
      scales: {
        x: {grid: {display: false}},
        y: {min: 0, suggestedMax: 1, ticks: {maxTicksLimit: 6}},
      },
    },
  });

/** @param {Row[]} shards @param {() => void} reload */
function shardTable(shards, reload) {
  /** @param {Row} shard @param {string} verb @param {string} text */
  function rewrite({id}, verb, text) {
    const warning = t(
      `将重写分片 ${id}，期间照常读写。`,
      `Shard ${id} is rewritten while it stays in use.`,
    );
    const run = () => send('POST', `/v1/shards/${id}/${verb}`, {slow: true}).then(reload);
    return button(text, () => ask(text, h('p', '', warning), run, 'primary'), 'small');
  }
  return table(
    [
      column(t('分片', 'Shard'), ({id}) => id, 'main'),
      column(t('节点', 'Node'), ({node}) => node),
      column(t('记录', 'Records'), ({records}) => count(records), 'number'),
      column(t('大小', 'Size'), ({bytes}) => size(bytes), 'number'),
      column(t('负载', 'Load'), ({load}) => load.toFixed(1), 'number'),
      column(t('预测', 'Forecast'), ({forecast}) => forecast.toFixed(1), 'number'),
      column(
        '',
        (shard) => [
          rewrite(shard, 'split', t('拆分', 'Split')),
          rewrite(shard, 'compact', t('压实', 'Compact')),
        ],
        'actions',
      ),
    ],
    shards,
    'grid',
  );
}

/** @param {() => void} reload */
export async function shardsView(reload) {
  /** @type {Record<string, Row[]>} */
  const {shards, plan} = await get('/v1/shards');
  /** @param {string} member */
  const sum = (member) => shards.reduce((total, shard) => total + shard[member], 0);
  return [
    h(
      'div',
      'tiles',
      tile(t('记录', 'Records'), count(sum('records'))),
      tile(t('占用磁盘', 'On disk'), size(sum('bytes'))),
      tile(t('分片', 'Shards'), shards.length),
      tile(t('每秒读写', 'Reads and writes a second'), sum('load').toFixed(1)),
    ),
    plan.map((step) =>
      notice('info', `${say(STEPS, step.action)} ${step.shard}`, h('p', '', step.reason)),
    ),
    card(
      [
        t('每秒读写与预测', 'Load and forecast, a second'),
        button(t('刷新', 'Refresh'), reload, 'small'),
      ],
      loadChart(shards),
    ),
    card(null, shardTable(shards, reload)),
  ];
}
