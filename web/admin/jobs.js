// Following and cancelling long work.
import {get, send} from '../core/api.js';
import {dotted, when} from '../core/format.js';
import {say, t} from '../core/language.js';
import {ask} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {aside, badge, button, card} from '../ui/widgets.js';

const POLL_MS = 1000;
const KINDS = {
  import: ['导入', 'Import'],
  preview: ['导入预览', 'Import preview'],
  undo: ['撤销导入', 'Undo of import'],
  index_build: ['建立索引', 'Index build'],
  index_removal: ['删除索引', 'Index removal'],
  erasure: ['删除患者数据', 'Erasure'],
  merge: ['合并或拆分患者', 'Merge or unmerge'],
  reassignment: ['批量调整责任医生或机构', 'Reassignment'],
  join: ['合并机构', 'Hospital join'],
  unjoin: ['撤销机构合并', 'Undoing a join'],
  backup: ['备份', 'Backup'],
  scheduled_backup: ['定时备份', 'Scheduled backup'],
  split: ['拆分分片', 'Shard split'],
  compaction: ['整理分片', 'Compaction'],
};
const STATES = {
  queued: ['排队中', 'Queued'],
  running: ['进行中', 'Running'],
  done: ['已完成', 'Done'],
  failed: ['失败', 'Failed'],
  cancelled: ['已取消', 'Cancelled'],
  interrupted: ['已中断', 'Interrupted'],
};

/** @param {Row} job */
function stateOf({state, progress, waits_for: ahead, error}) {
  const share = progress?.total ? ` ${Math.floor((100 * progress.done) / progress.total)}%` : '';
  const ended = state === 'done' ? 'good' : state === 'failed' ? 'bad' : 'warn';
  return [
    badge(progress ? 'info' : ended, say(STATES, state) + share),
    ahead && aside(t(`等待任务 ${ahead}`, `Waiting for job ${ahead}`)),
    error && aside(error.detail),
  ];
}

/** @param {Row} job @param {() => void} reload */
function askToCancel({job, kind}, reload) {
  const outcome =
    kind === 'index_build'
      ? t('该索引将被删除。', 'The index will be dropped.')
      : t('已完成的部分会保留。', 'What it has done so far stays.');
  ask(t(`停止任务 ${job}`, `Stop job ${job}`), h('p', '', outcome), () =>
    send('DELETE', `/v1/jobs/${job}`).then(reload),
  );
}

/** @param {() => void} reload */
export async function jobsView(reload) {
  /** @type {Record<string, Row[]>} */
  const {jobs} = await get('/v1/jobs');
  const view = card(
    t('任务', 'Jobs'),
    table(
      [
        column(
          t('任务', 'Job'),
          ({job, kind, subject, node}) => [
            dotted(say(KINDS, kind), subject),
            aside(dotted(`#${job}`, node)),
          ],
          'main',
        ),
        column(t('状态', 'State'), stateOf),
        column(t('发起人', 'By'), ({author}) => author),
        column(t('提交时间', 'Created'), ({created}) => when(created)),
        column(t('结束时间', 'Finished'), ({finished}) => when(finished)),
        column(
          '',
          (job) =>
            job.cancellable &&
            !job.cancelling &&
            button(t('停止', 'Stop'), () => askToCancel(job, reload), 'small'),
          'actions',
        ),
      ],
      jobs,
    ),
  );
  if (jobs.some(({progress}) => progress)) setTimeout(() => view.isConnected && reload(), POLL_MS);
  return view;
}
