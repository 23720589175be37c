// Goroutines that allocate in C, a thread that C makes, a fault that is recovered, and a child.
package main

/*
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void *copy_text(void *text) { return strdup(text); }

static char *copy_on_thread(char *text)
{
    pthread_t thread;
    void *copy;
    pthread_create(&thread, NULL, copy_text, text);
    pthread_join(thread, &copy);
    return copy;
}
*/
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"time"
	"unsafe"
)

func countDigits(count int, result chan<- int) {
	sum := 0
	for n := 0; n < count; n++ {
		text := C.CString(fmt.Sprint(n))
		sum += int(C.strlen(text))
		C.free(unsafe.Pointer(text))
	}
	result <- sum
}

func readThrough(pointer *int) int {
	defer func() { fmt.Println(recover()) }()
	return *pointer
}

func main() {
	result := make(chan int)
	for i := 0; i < 4; i++ {
		go countDigits(50000, result)
	}
	fmt.Println(<-result + <-result + <-result + <-result)
	fmt.Println(C.GoString(C.copy_on_thread(C.CString("copied"))))
	readThrough(nil)
	fmt.Println(exec.Command("sh", "-c", "exit 5").Run())
	time.Sleep(500 * time.Millisecond)
	os.Exit(3)
}
