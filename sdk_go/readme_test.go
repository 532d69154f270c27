package niceeval

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The README's install commands run in a module outside the checkout, where its examples compile.
func TestTheReadmeWorksFromAnotherModule(t *testing.T) {
	readme, project := string(must(os.ReadFile("README.md"))), t.TempDir()
	examples := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(readme, -1)
	equal(t, len(examples), 3)
	for i, example := range examples {
		folder := filepath.Join(project, fmt.Sprint("example", i))
		equal(t, os.Mkdir(folder, 0o755), nil)
		equal(t, os.WriteFile(filepath.Join(folder, "main.go"), []byte(example[1]), 0o644), nil)
	}
	install := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(readme)[1]
	install = strings.ReplaceAll(install, "/path/to/niceeval/sdk_go", `"$SDK"`)
	command := exec.Command("sh", "-ec", "go mod init example.invalid/mine\n"+install+"go build ./...")
	command.Dir, command.Env = project, append(os.Environ(), "SDK="+must(os.Getwd()))
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	equal(t, strings.Contains(string(must(os.ReadFile(filepath.Join(project, "go.sum")))), "honnef.co"), false)
}
