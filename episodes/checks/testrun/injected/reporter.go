// Compiled into the main package of each Go test program by go-tool.sh, to record results in the reports folder.
//
// Package testing writes its results to the same stream as the code under test, even with -json, and has no
// reporter API. So this takes them from its own writer, before they reach that stream. It is built by the task's
// own Go, however old, and can import only what package testing does.
package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"sort"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/internal/testdeps"
	"time"
	"unsafe"
)

const runnerMaxMessage = 2000

var runner struct {
	sync.Mutex
	record, program *os.File
	files, logs     map[string]string
	current         string
}

func init() {
	if !runnerIsOutermost() {
		return
	}
	path := fmt.Sprintf("/run/runner-reports/go-%d-%d.jsonl", os.Getpid(), time.Now().UnixNano())
	record, err := os.Create(path)
	if err != nil {
		return
	}
	os.Setenv("RUNNER_TESTING", "1")
	runner.record, runner.files, runner.logs = record, map[string]string{}, map[string]string{}
	runnerAskForEveryResult()
	runnerWatch(reflect.ValueOf(tests))
	runnerWatch(reflect.ValueOf(fuzzTargets))
	for i := range examples {
		runnerWatchExample(&examples[i])
	}
}

// Tests often start their own program again with a new environment, so a lock on it tells those runs apart.
func runnerIsOutermost() bool {
	runner.program, _ = os.Open("/proc/self/exe")
	return os.Getenv("RUNNER_TESTING") == "" &&
		syscall.Flock(int(runner.program.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != syscall.EWOULDBLOCK
}

func runnerAskForEveryResult() {
	arguments := []string{os.Args[0], "-test.v=true"}
	for _, argument := range os.Args[1:] {
		if argument != "-test.v=false" {
			arguments = append(arguments, argument)
		}
	}
	os.Args = arguments
}

// Wraps the function of each test or fuzz target in a list.
func runnerWatch(list reflect.Value) {
	for i := 0; i < list.Len(); i++ {
		name, field := list.Index(i).Field(0).String(), list.Index(i).Field(1)
		run := reflect.ValueOf(field.Interface())
		runner.files[name], _ = runtime.FuncForPC(run.Pointer()).FileLine(run.Pointer())
		field.Set(reflect.MakeFunc(run.Type(), func(arguments []reflect.Value) []reflect.Value {
			if runnerListen(arguments[0].Elem()) {
				runnerNote(name, "started", "")
			}
			return run.Call(arguments)
		}))
	}
}

// Puts a runnerWriter in front of the writer that a test's results go to, and returns whether that worked.
func runnerListen(test reflect.Value) (worked bool) {
	defer func() { recover() }()
	writerOf := func(owner reflect.Value) *io.Writer {
		return (*io.Writer)(unsafe.Pointer(owner.Elem().FieldByName("w").UnsafeAddr()))
	}
	root := writerOf(test.FieldByName("parent"))
	if _, listening := (*root).(*runnerWriter); !listening {
		*root = &runnerWriter{*root}
		if printer := test.FieldByName("chatty"); printer.Kind() == reflect.Ptr {
			*writerOf(printer) = *root
		}
	}
	return true
}

type runnerWriter struct{ next io.Writer }

// Each write is one message of package testing: a heading, a log entry, or a result with those of its sub-tests.
func (writer *runnerWriter) Write(data []byte) (int, error) {
	runner.Lock()
	defer runner.Unlock()
	text := strings.Replace(string(data), "\x16", "", -1) // the mark that -json adds
	if words := strings.Fields(text); strings.HasPrefix(text, "=== ") && len(words) > 2 {
		runner.current = words[2]
	} else if strings.HasPrefix(text, "--- ") {
		statuses := map[string]string{"PASS:": "passed", "FAIL:": "failed", "SKIP:": "skipped"}
		for _, line := range strings.Split(text, "\n") {
			if words := strings.Fields(line); len(words) == 4 && words[0] == "---" && statuses[words[1]] != "" {
				runnerNote(words[2], statuses[words[1]], runner.logs[words[2]])
				delete(runner.logs, words[2])
			}
		}
	} else if len(runner.logs[runner.current]) < runnerMaxMessage {
		runner.logs[runner.current] += text
	}
	return writer.next.Write(data)
}

// Package testing prints an example's result directly, so this repeats its comparison.
func runnerWatchExample(example *testing.InternalExample) {
	run := example.F
	comparable := func(text string) string {
		lines := strings.Split(strings.TrimSpace(text), "\n")
		if example.Unordered {
			sort.Strings(lines)
		}
		return strings.Join(lines, "\n")
	}
	example.F = func() {
		runnerNote(example.Name, "started", "")
		got := runnerCopyOutput(run)
		if comparable(got) == comparable(example.Output) {
			runnerNote(example.Name, "passed", "")
		} else {
			runnerNote(example.Name, "failed", "got:\n"+got+"\nwant:\n"+example.Output)
		}
	}
}

func runnerCopyOutput(run func()) string {
	var printed bytes.Buffer
	stdout, copied := os.Stdout, make(chan bool)
	reader, writer, _ := os.Pipe()
	go func() {
		io.Copy(io.MultiWriter(&printed, stdout), reader)
		reader.Close()
		close(copied)
	}()
	os.Stdout = writer
	run()
	os.Stdout = stdout
	writer.Close()
	<-copied
	return printed.String()
}

func runnerNote(name, status, message string) {
	if status == "passed" {
		message = ""
	} else if len(message) > runnerMaxMessage {
		message = message[:runnerMaxMessage]
	}
	owner := testdeps.ImportPath
	if owner == "" {
		owner = "command-line-arguments"
	}
	fmt.Fprintf(runner.record, `{"name": %s, "aliases": [%s], "status": "%s", "file": %s, "message": %s}`+"\n",
		runnerJSON(owner+"."+name), runnerJSON(name), status,
		runnerJSON(runner.files[strings.Split(name, "/")[0]]), runnerJSON(message))
}

func runnerJSON(text string) string {
	var quoted bytes.Buffer
	for _, letter := range text {
		if letter < ' ' || letter == '"' || letter == '\\' {
			fmt.Fprintf(&quoted, `\u%04x`, letter)
		} else {
			quoted.WriteRune(letter)
		}
	}
	return `"` + quoted.String() + `"`
}
