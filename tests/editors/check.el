;;; Prints, as JSON, what eglot shows of src/emitters.hpp.  -*- lexical-binding: t -*-

(require 'eglot)
(require 'json)

(defun eventually (ask)
  (let ((deadline (+ (float-time) 100)) answer)
    (while (not (setq answer (funcall ask)))
      (when (> (float-time) deadline) (error "It never happened"))
      (sit-for 0.1)
      (accept-process-output nil 0.1))
    answer))

(defun hint-here ()
  (eglot--update-hints-1 (point-min) (point-max))
  (accept-process-output nil 0.5)
  (seq-some (lambda (overlay) (or (overlay-get overlay 'before-string) (overlay-get overlay 'after-string)))
            (overlays-in (line-beginning-position) (line-end-position))))

(find-file "src/emitters.hpp")
(apply #'eglot--connect (eglot--guess-contact))
(forward-line 42)
(let* ((hint (eventually #'hint-here))
       (server (eglot-current-server))
       (hover (jsonrpc-request server :textDocument/hover (eglot--TextDocumentPositionParams)))
       (actions (eglot-code-actions (point) (point))))
  (eglot-execute server (car actions))
  (with-current-buffer
      (eventually (lambda () (seq-find (lambda (b) (string-suffix-p ".hotasm" (buffer-name b))) (buffer-list))))
    (princ (json-encode
            (list :hint (string-trim hint)
                  :hover (plist-get (plist-get hover :contents) :value)
                  :actions (vconcat (mapcar (lambda (action) (plist-get action :title)) actions))
                  :instruction (thing-at-point 'line t))))))
