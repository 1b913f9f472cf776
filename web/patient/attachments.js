// A patient's files: listing, adding, viewing and saving them.
import {get, getFile, send} from '../core/api.js';
import {dotted, size, when} from '../core/format.js';
import {t} from '../core/language.js';
import {href, redraw} from '../core/router.js';
import {hospitalChoices, mayWrite, session} from '../core/session.js';
import {action, ask, dialog, saveFile, toast} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {paged} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {aside, button, card, input, labelled, link, select} from '../ui/widgets.js';
import {isSuperseded, supersededNotice} from './restore.js';

/** Types that hold no script, and so are safe to show in the page. */
const PICTURES = ['image/png', 'image/jpeg', 'image/gif'];

/** @param {Row} attachment */
async function view({id, title}) {
  const src = URL.createObjectURL(await getFile(`/v1/attachments/${id}`));
  const box = dialog(
    title,
    h(
      'div',
      'stack',
      h('img', {src, alt: title, class: 'picture'}),
      h(
        'div',
        'actions',
        button(t('关闭', 'Close'), () => box.close()),
      ),
    ),
  );
  box.classList.add('roomy');
  box.addEventListener('close', () => URL.revokeObjectURL(src));
}

/** @param {Row} summary */
function askToAdd(summary) {
  const picker = h('input', {type: 'file', required: true});
  ask(
    t('添加附件', 'Add a file'),
    [
      labelled(t('文件', 'File'), picker),
      labelled(t('标题（默认为文件名）', 'Title (by default its name)'), input({name: 'title'})),
      !session.self.hospital &&
        labelled(t('机构', 'Hospital'), select('hospital', hospitalChoices(), summary.hospital)),
    ],
    async ({title, hospital}) => {
      const [file] = picker.files ?? [];
      const extension = /\.\w+$/.exec(file.name)?.[0] ?? '';
      const named = title && !title.endsWith(extension) ? title + extension : title;
      const metadata = {patient: summary.patient, hospital, title: named ?? file.name};
      const reply = await send('POST', '/v1/attachments', {file, metadata});
      if (isSuperseded(reply)) {
        const close = button(t('关闭', 'Close'), () => box.close());
        const box = dialog(
          t('添加附件', 'Add a file'),
          h('div', 'stack', supersededNotice(reply), h('div', 'actions', close)),
        );
        return;
      }
      toast(
        reply.status === 'duplicate'
          ? t('这个文件已添加过', 'That file is there already')
          : t('已添加', 'Added'),
      );
      redraw();
    },
    'primary',
  );
}

/** @param {Row} attachment */
const actions = (attachment) => [
  PICTURES.includes(attachment.media_type) &&
    action(t('查看', 'View'), () => view(attachment), 'small'),
  action(
    t('下载', 'Save'),
    async () =>
      saveFile(
        await getFile(`/v1/attachments/${attachment.id}`),
        attachment.title ?? attachment.id,
      ),
    'small',
  ),
];

/** @param {Row} summary */
export const attachmentsCard = (summary) =>
  card(
    [
      t('附件', 'Attachments'),
      mayWrite() && button(t('添加附件', 'Add a file'), () => askToAdd(summary), 'small'),
    ],
    paged(
      (cursor) => get('/v1/attachments', {patient: summary.patient, cursor, limit: 10}),
      ({records}) =>
        records.length
          ? table(
              [
                column(
                  t('标题', 'Title'),
                  ({id, title, media_type}) =>
                    link(title ?? media_type ?? t('附件', 'Attachment'), href(`record/${id}`)),
                  'main',
                ),
                column(t('时间', 'Time'), ({time}) => when(time)),
                column(t('文件', 'File'), ({media_type, bytes}) => dotted(media_type, size(bytes))),
                mayWrite() && column('', actions, 'actions'),
              ],
              records,
            )
          : aside(
              t(
                '还没有附件。心电图、化验单或照片都可以存在这里。',
                'None yet. An ECG, a lab report or a photo can be kept here.',
              ),
            ),
    ),
  );
